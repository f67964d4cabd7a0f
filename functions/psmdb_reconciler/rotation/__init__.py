"""Password rotations. To follow one from request to proof, read in this order:

phases.py           The phases, and the table of steps between them.
record.py           What is stored of a rotation; values.py has its old and new passwords.
actions.py          The writes: `take` records a step, and `keep` any other change to the record.
requests.py         An annotation asks. So may a store (delivery.py), a person (by_hand.py) or secrets_manager.py.
rules.py            Why a rotation is refused, or must wait. guards.py holds every write of new passwords to that.
turns.py            Whose turn it is; lease.py takes the turn and gives it back.
steps.py            It keeps the values, and writes the store and the users Secret. The operator then changes MongoDB.
proof.py            The new logins work, the old ones do not, and no sidecar holds an old one.
aftermath.py        It failed, is overdue, or did not last.
holders.py          Whom a change in place leaves behind.

An application's rotation has the same record, table and turns, and files of its own:

pair_requests.py    An annotation or a person asks. pair_by_hand.py resumes, cancels and undoes.
pair_rules.py       Why it is refused, or must wait. pair_guards.py holds its writes to that.
pair_checks.py      Chooses the next step: pair_steps.py up to the switch of its Secret, and pair_ending.py after it.

restore-guard runs the system users' proof, secret-wait the other checks, and the rotate command both.
A check yields only its next write, and runs again after it. It also runs again once `snapshot.answers.need` has its
answer.
catalog/ has the order of the checks, engine/guards.py attaches the guard, and passwords/sidecars.py judges sidecars.
"""
