"""Follows a password or a CA to the applications that hold it. Read in this order:

credentials.py      Which password or CA a pod's variable or file is.
history.py          When each of those changed.
holdings.py         Which of its values each pod may hold.
sightings.py        What the servers' connections and logs add to that.
stale.py            ConsumerStale and CaChanged, from pods alone; clients.py has them with the servers' word.
copies.py           The same for a pod that reads a copy which has fallen behind.
pairs.py            Two users that take turns. binding.py has their Secret's layout, and publishing.py writes it.
laggards.py         Who may still need a user's password, a CA or a client certificate. The guards ask here.

trust.py loads cryptography, and so do the files that the tls function runs. The others import it only when needed.
rotation/ has the steps by which a pair's users change places.
"""
