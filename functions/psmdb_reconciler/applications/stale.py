"""The workloads that hold a password, a CA or a client certificate which no longer works."""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from ..model.checks import CallAt, Outcomes
from ..model.findings import Code, Finding, blocked, listed, warning
from ..model.proofs import Result, Verdict
from ..model.snapshot import Snapshot
from ..psmdb.readers import Way
from .binding import Binding, Revision, binding_of
from .credentials import Part, Reader, of_custom_user, readers_of
from .history import Period, history_of, periods_of
from .holdings import Confirmed, Holding, Standing, Value, holding_of
from .pairs import pair_named
from .workloads import by_workload, restart_of, what_it_reads

CHECK_ID = "consumer_stale"
# Pods are not watched.
LOOK_AGAIN = timedelta(seconds=20)
_CERTIFICATE_NOTICE = timedelta(days=7)


class Judged(NamedTuple):
    reader: Reader
    standing: Standing
    started_without_ca: bool
    """A driver reads its CA file once. So a pod that started without the CA is cut off, unless it is seen connected."""


def judged_readers(snapshot: Snapshot, confirmed: Confirmed) -> list[Judged]:
    readers = (reader for reader in readers_of(snapshot) if not reader.pod.terminating)
    return list(filter(None, (_judged(snapshot, reader, confirmed) for reader in readers)))


def judged_by_pods(snapshot: Snapshot) -> list[Judged]:
    return judged_readers(snapshot, history_of(snapshot).confirmed) if readers_of(snapshot) else []


def _judged(snapshot: Snapshot, reader: Reader, confirmed: Confirmed) -> Judged | None:
    """None where the Secret itself lacks what is needed, which no restart would cure."""
    credential = reader.credential
    if credential.application:
        if (binding := binding_of(snapshot, credential.application)) is None:
            return None
        works = partial(still_works, snapshot, binding, credential.application, credential.part)
        if not works(binding.latest):
            return None
        return _by(holding_of(reader, binding.record.revisions, binding.starts, confirmed), works)
    periods = periods_of(snapshot, credential)
    if not periods or (is_good := _test_of(snapshot, reader, periods)) is None or not is_good(periods[-1]):
        return None
    return _by(holding_of(reader, periods, [period.since for period in periods], confirmed), is_good)


def _by(holding: Holding[Value], is_good: Callable[[Value | None], bool | None]) -> Judged:
    reader = holding.reader
    reads_ca_file = reader.credential.part is Part.CA and reader.reading.way is Way.FILE
    return Judged(reader, holding.standing(is_good), reads_ca_file and holding.started_without(is_good))


def _test_of(
    snapshot: Snapshot, reader: Reader, periods: tuple[Period, ...]
) -> Callable[[Period | None], bool | None] | None:
    if reader.credential.part is Part.PASSWORD:
        before = False if periods[0].replaced else None
        return lambda period: period.values == periods[-1].values if period else before
    from ..certificates.issuer_stages import fingerprint
    from .trust import serving_authority

    if (authority := serving_authority(snapshot)) is None:
        return None
    earlier = False if reader.reading.started_at < authority.not_valid_before_utc else None
    return lambda period: fingerprint(authority) in period.values if period else earlier


def still_works(
    snapshot: Snapshot, binding: Binding, application: str, part: Part, revision: Revision | None
) -> bool | None:
    """Whether that part of a revision of an application's Secret does. None where that is not known."""
    if part is Part.PASSWORD:
        return _login_works(snapshot, binding, application, revision) if revision else None
    if not snapshot.cluster.tls_enabled:
        return True
    from ..certificates.issuer_stages import fingerprint
    from ..certificates.our_ca import members_trust
    from .trust import accepted_issuers, serving_authority

    if part is Part.CA:
        authority = serving_authority(snapshot)
        return fingerprint(authority) in revision.authorities if revision and authority else None
    if binding.latest.expires is None:
        return True
    if revision is None:
        return None
    if revision.expires is None or revision.issuer not in accepted_issuers(snapshot, members_trust(snapshot)):
        return False
    is_superseded = revision.expires < binding.latest.expires
    if is_superseded and snapshot.now < revision.expires <= snapshot.now + _CERTIFICATE_NOTICE:
        return None
    return snapshot.now < revision.expires


def _login_works(snapshot: Snapshot, binding: Binding, application: str, revision: Revision) -> bool | None:
    """An earlier login works if its user has, now, the password that it had when that login was published."""
    if revision.login == binding.latest.login:
        return True
    pair = pair_named(snapshot, application)
    user = pair.user(revision.user) if pair else None
    if not (periods := periods_of(snapshot, of_custom_user(user)) if user else ()):
        return None
    with_login = [index for index, other in enumerate(binding.record.revisions) if other.login == revision.login]
    earlier = [period for period in periods if period.since <= binding.starts[with_login[0]]]
    if earlier:
        return earlier[-1].values == periods[-1].values
    # The history does not reach back so far. A successor of the same user shows a change in place.
    if binding.record.revisions[with_login[-1] + 1].user == revision.user:
        return False
    is_unchanged_since_the_switch = len(periods) == 1 and periods[0].since <= binding.starts[with_login[-1] + 1]
    return True if is_unchanged_since_the_switch else None


def consumer_stale(snapshot: Snapshot) -> Outcomes:
    """What pods and Secrets settle alone. clients.py reports those that are in doubt."""
    judged = judged_by_pods(snapshot)
    if stale := [one.reader for one in judged if one.standing is Standing.STALE]:
        yield from findings_on(snapshot, stale, is_sure=True)
        yield CallAt(snapshot.now + LOOK_AGAIN)
    elif judged and all(one.standing is Standing.CURRENT for one in judged):
        workloads = list(by_workload(one.reader for one in judged))
        yield Result(Verdict.PASSED, f"up to date: {listed(workloads)}")


def findings_on(snapshot: Snapshot, readers: Iterable[Reader], *, is_sure: bool) -> Iterator[Finding]:
    for workload, its_readers in by_workload(readers).items():
        for code in (Code.ConsumerStale, Code.CaChanged):
            concerned = [reader for reader in its_readers if code_for(reader.credential.part) is code]
            if concerned:
                yield _finding(snapshot, code, workload, concerned, is_sure=is_sure)


def code_for(part: Part) -> Code:
    return Code.CaChanged if part is Part.CA else Code.ConsumerStale


def _finding(snapshot: Snapshot, code: Code, workload: str, readers: list[Reader], *, is_sure: bool) -> Finding:
    what = listed(sorted(set(map(what_it_reads, readers))), most=3)
    pods = listed(sorted({reader.pod.name for reader in readers}), most=3)
    advice, command = restart_of(snapshot, readers[0].pod)
    if is_sure:
        return blocked(code, workload, f"{workload} read {what} before that changed, in {pods}.", advice, command)
    message = f"{workload} read {what}, in {pods}. That may have changed since, and no server shows that it followed."
    return warning(code, workload, message, advice, command)
