"""Annotations about certificates that can have no effect on this cluster. Each is answered, with the way forward."""

from ..model.checks import Outcomes
from ..model.findings import Code, Finding, Grade, info, warning
from ..model.snapshot import Snapshot
from ..psmdb.objects import PREFIX
from ..psmdb.secret import Secret
from ..suppliers import marked_owner
from .ca_consent import answers_in
from .issuer_stages import is_changing
from .operator_faults import is_the_operators
from .our_ca import cas_in, is_our_certificate, tag, taken_over

_TO_OUR_CA = f'To move to our CA in stages, set {PREFIX}tls-issuer to builtin and {PREFIX}change-issuer to "true".'


def request_has_no_effect(snapshot: Snapshot) -> Outcomes:
    cluster, asked = snapshot.cluster, snapshot.asked
    if not cluster.tls_enabled:
        yield from _without_tls(snapshot)
        return
    if asked.other_sites_have and not cluster.spans_sites:
        advice = "List the other sites' members in externalNodes, or the stages do not wait for them."
        yield _idle(snapshot, "other-sites-have", "the cluster has no members at another site", advice)
    if is_changing(snapshot):
        if asked.tls_issuer != "builtin" and _asks_to_rotate(snapshot):
            yield _idle(snapshot, "rotate-ca", "it rotates only our CA, and the issuer is being changed", _TO_OUR_CA)
        return
    if asked.change_issuer and not asked.tls_issuer:
        advice = f"Set {PREFIX}tls-issuer to builtin, Issuer/NAME or ClusterIssuer/NAME."
        yield _idle(snapshot, "change-issuer", "no issuer is named", advice)
    ssl = snapshot.ssl
    yield from _about_our_ca(snapshot, ssl)
    if ssl and snapshot.source.live:
        yield from _about_the_secret(snapshot, ssl)


def _idle(snapshot: Snapshot, key: str, reason: str, advice: str, *, grade: Grade = warning) -> Finding:
    message = f"{PREFIX}{key} has no effect: {reason}."
    removal = snapshot.annotate(key, None) if snapshot.source.live else ""
    advice += " Otherwise remove the annotation."
    return grade(Code.SettingIgnored, snapshot.cluster.ref, message, advice, command=removal).at_keys(PREFIX + key)


def _without_tls(snapshot: Snapshot) -> Outcomes:
    asked = snapshot.asked
    requests = {
        "tls-issuer": asked.tls_issuer,
        "tls-extra-names": asked.tls_extra_names,
        "change-issuer": asked.change_issuer,
        "rotate-ca": asked.rotate_ca,
        "rotate-ca-hold": asked.rotate_ca_hold,
        "publish-ca": asked.publish_ca,
        "other-sites-have": asked.other_sites_have,
    }
    for key, value in requests.items():
        if value:
            yield _idle(snapshot, key, "TLS is disabled", "Turn TLS on.", grade=info)


def _asks_to_rotate(snapshot: Snapshot) -> bool:
    token = snapshot.asked.rotate_ca
    return bool(token) and token not in answers_in(snapshot.our_ca)


def _about_our_ca(snapshot: Snapshot, ssl: Secret | None) -> Outcomes:
    cluster, asked = snapshot.cluster, snapshot.asked
    issuer = _other_issuer(snapshot, ssl) if asked.rotate_ca or asked.rotate_ca_hold else ""
    if cluster.unmanaged and _asks_to_rotate(snapshot):
        yield _idle(snapshot, "rotate-ca", "this site is unmanaged", "Set it at the main site.", grade=info)
    elif issuer and _asks_to_rotate(snapshot):
        reason = f"it rotates only our CA, and the members' certificate is left to {issuer}"
        yield _idle(snapshot, "rotate-ca", reason, _TO_OUR_CA)
    if issuer and asked.rotate_ca_hold:
        reason = f"it holds only our CA's rotation and a change of issuer, and nothing that {issuer} does"
        yield _idle(snapshot, "rotate-ca-hold", reason, "Keep it for a change of issuer that is to come.", grade=info)


def _other_issuer(snapshot: Snapshot, ssl: Secret | None) -> str:
    """Who, other than our CA, issues the members' certificate; or ""."""
    asked = snapshot.asked
    if asked.tls_issuer not in ("", "builtin"):
        return asked.tls_issuer
    if ssl is None:
        # A manifest does not show a certificate that fix or mode auto issued.
        left_to_others = snapshot.source.live and not (asked.tls_issuer or snapshot.repairs_unasked)
        return "the operator or you" if left_to_others and not snapshot.our_ca else ""
    if is_our_certificate(snapshot, ssl):
        return ""
    return "the operator" if is_the_operators(snapshot, ssl) else marked_owner(ssl) or "another CA"


def _about_the_secret(snapshot: Snapshot, ssl: Secret) -> Outcomes:
    cluster, asked, trusted = snapshot.cluster, snapshot.asked, cas_in(ssl)
    if asked.publish_ca and not trusted:
        yield _idle(snapshot, "publish-ca", f"Secret {ssl.name} has no CA in its ca.crt", "Put the CA there.")
    word = asked.other_sites_have
    if word and cluster.spans_sites and word.partition("-")[2] not in map(tag, trusted):
        reason = f"it names no CA that Secret {ssl.name} trusts"
        yield _idle(snapshot, "other-sites-have", reason, "Use the value that OtherSitesUnconfirmed gives.", grade=info)
    if asked.tls_issuer != "builtin" or is_our_certificate(snapshot, ssl):
        return
    if cluster.unmanaged:
        reason = f"Secret {ssl.name} is not from a CA that this unmanaged site holds, so it is not renewed here"
        advice = "Copy the CA Secret from the main site, as in docs/guides/sites.md."
        yield _idle(snapshot, "tls-issuer", reason, advice, grade=info)
    elif ssl.made_by_us and taken_over(snapshot, ssl):
        reason = f"{marked_owner(ssl) or 'the operator'} has taken Secret {ssl.name} over"
        yield _idle(snapshot, "tls-issuer", reason, f"To take it back in stages, see {PREFIX}change-issuer.")
