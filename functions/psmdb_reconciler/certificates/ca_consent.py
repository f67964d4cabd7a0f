"""Whether a person asked for our CA's rotation. Only a person knows when the clients trust the new CA."""

from itertools import count

from cryptography import x509

from ..model.findings import Code, Finding, warning
from ..model.migrations import implies_consent
from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX, Obj, text
from ..psmdb.secret import Secret
from . import ca_waits, pki
from .issuer_stages import is_changing
from .notes import ANSWERED_REQUEST
from .our_ca import authority_in_use, cas_in, certificates, serial, tag

ROTATED_FOR = PREFIX + "rotated-for"
_ANSWERED = PREFIX + "answered"
_MAY_LEAVE = PREFIX + "may-leave"
_REMEMBERED = 20


def answered_request(snapshot: Snapshot) -> str:
    """The last rotate-ca value that led to a rotation. Any one record will do, since a restore sets others back."""
    token, known = snapshot.asked.rotate_ca, _known_answers(snapshot)
    # With no record at all, the value may be years old. Only a person who runs fix may take it for new.
    # At an unmanaged site the value was the main site's to answer, and must start nothing after a failover.
    if token and (token in known or snapshot.cluster.unmanaged or not (known or snapshot.caller.repairs)):
        return token
    return next(filter(None, known), "")


def asks_anew(snapshot: Snapshot) -> bool:
    return snapshot.asked.rotate_ca not in ("", answered_request(snapshot))


def _known_answers(snapshot: Snapshot) -> list[str]:
    ssl, ca = snapshot.ssl, snapshot.our_ca
    on_ca, on_ssl = ca and text(ca.annotations, ROTATED_FOR), ssl and ssl.annotations.get(ROTATED_FOR)
    records = (on_ca, snapshot.recall(ANSWERED_REQUEST), on_ssl)
    return [record for record in records if isinstance(record, str)] + answers_in(ca) + answers_in(ssl)


def answers_in(secret: Secret | None) -> list[str]:
    """The rotate-ca values that were acted on, oldest first. A GitOps tool may put any of them back."""
    marks = secret.annotations if secret else {}
    return list(dict.fromkeys(f"{text(marks, _ANSWERED)} {text(marks, ROTATED_FOR)}".split()))


def answer_marks(snapshot: Snapshot) -> Obj:
    """For the CA Secret: the present rotate-ca value has been acted on."""
    token = snapshot.asked.rotate_ca
    return history_marks(snapshot, token) if token else {}


def history_marks(snapshot: Snapshot, last: str) -> Obj:
    """For either Secret, so that the values outlast the loss or the restore of the other."""
    values = [*answers_in(snapshot.ssl), *answers_in(snapshot.our_ca), *_known_answers(snapshot), last]
    answers = list(dict.fromkeys(filter(None, values)))
    history = {_ANSWERED: " ".join(answers[-_REMEMBERED:])} if answers else {}
    return {ROTATED_FOR: last} | history


def consent_marks(ssl: Secret) -> Obj:
    """For the CA Secret. The consent names the CA that may be left, so that a restored one consents to nothing."""
    in_use = authority_in_use(ssl)
    return {_MAY_LEAVE: serial(in_use)} if in_use else {}


def lacks_consent(snapshot: Snapshot, ssl: Secret, new_ca: x509.Certificate) -> bool:
    """Whether a certificate from this CA would take the members to a CA that nobody asked for."""
    in_use, ca = authority_in_use(ssl), snapshot.our_ca
    # An unmanaged site follows the main one, and waits for a person's word at each stage.
    if in_use is None or in_use == new_ca or snapshot.cluster.unmanaged or is_changing(snapshot):
        return False
    return not (ca and _is_still_asked(snapshot, ca) and _may_leave(ca, in_use))


def lacks_consent_without_ssl(snapshot: Snapshot, served_by: str) -> bool:
    """As `lacks_consent`, where the ssl Secret is gone and only the serial number of the members' CA is known."""
    ca = snapshot.our_ca
    if snapshot.cluster.unmanaged or asks_anew(snapshot):
        return False
    return not (ca and _is_still_asked(snapshot, ca) and text(ca.annotations, _MAY_LEAVE) == served_by)


def _is_still_asked(snapshot: Snapshot, ca: Secret) -> bool:
    """A revert in Git takes the request away together with its hold, and must not let the rotation go on."""
    token = snapshot.asked.rotate_ca
    return bool(token) and (token == text(ca.annotations, ROTATED_FOR) or token not in answers_in(ca))


def _may_leave(ca: Secret, in_use: x509.Certificate) -> bool:
    if text(ca.annotations, _MAY_LEAVE) == serial(in_use):
        return True
    if in_use not in cas_in(ca):
        return False
    successors, due_at = certificates(ca, "next.crt"), pki.renewal_time(in_use)
    return any(implies_consent(ca.annotations, successor.not_valid_before_utc, due_at) for successor in successors)


def held(snapshot: Snapshot, ssl: Secret, new_ca: x509.Certificate) -> Finding:
    message = (
        f"The members are to move to the CA {new_ca.subject.rfc4514_string()}, which nobody asks for."
        " They keep their present CA until you say that the clients trust the new one."
    )
    advice = (
        f"Give every client the ca.crt of {ssl.name}, once it holds both CAs."
        " Then set a new rotate-ca value, and run fix if no functions are installed:"
    )
    wait = warning(Code.CaRotationHeld, ssl.ref, message, advice, command=consent_command(snapshot, new_ca))
    return ca_waits.until_expiry(snapshot, wait)


def consent_command(snapshot: Snapshot, new_ca: x509.Certificate) -> str:
    used = _known_answers(snapshot)
    values = (f"to-{tag(new_ca)}.{number}" for number in count(1))
    return snapshot.annotate("rotate-ca", next(value for value in values if value not in used))
