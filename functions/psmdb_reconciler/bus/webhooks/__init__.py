"""Secret managers' notifications: authenticated first, then reduced to hints. No URL in one is ever fetched."""

from collections.abc import Callable, Mapping
from typing import Any

from psmdb_reconciler.bus.events import MAX_BODY, Answer, BadEvent, Call
from psmdb_reconciler.bus.webhooks import azure, doppler, google, infisical, standard
from psmdb_reconciler.bus.webhooks.sender import Sender
from psmdb_reconciler.model.hints import StoreChanged

SENDERS: dict[str, type[Sender]] = {
    "azure": azure.Azure,
    "google": google.Google,
    "doppler": doppler.Doppler,
    "infisical": infisical.Infisical,
    "standard": standard.Standard,
}


class Receiver:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._senders = {provider: sender(given) for provider, sender in SENDERS.items()}

    def receive(self, provider: str, call: Call, deliver: Callable[[StoreChanged], None]) -> Answer:
        """Raises Retry where the sender should try again."""
        sender = self._senders.get(provider)
        if sender is None or not sender.credential:
            return Answer(404, "no credential is configured for this provider\n")
        if len(call.body) > MAX_BODY:
            return Answer(413, "the body is over 1 MiB\n")
        if call.method not in sender.methods:
            return Answer(405, "only POST is accepted\n")
        try:
            outcome = sender.read(call)
        except BadEvent as error:
            return Answer(400, f"{error}\n")
        if isinstance(outcome, Answer):
            return outcome
        for hint in outcome:
            deliver(hint)
        # Event Grid and Pub/Sub both take 204; Doppler and Infisical take any 2xx.
        return Answer()
