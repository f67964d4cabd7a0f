"""No password of a pair is replaced while it is published or held, and no login is published unless it works."""

from collections.abc import Iterable, Iterator

from ..applications.binding import Binding, binding_of
from ..applications.pairs import application_of, pair_named, password_of
from ..applications.publishing import WriteBinding
from ..model.actions import Action, WriteSecret
from ..model.errors import Unreachable
from ..model.findings import Finding
from ..model.snapshot import Snapshot
from ..psmdb.custom_users import CustomUser, custom_users
from ..psmdb.objects import PREFIX
from . import pair_rules, rules
from .keeping import unkept_until
from .pair_values import pair_values_of
from .phases import Phase
from .record import Rotation, rotations_of
from .turns import ReadTurns, needs_turn


def against_changing_a_password(snapshot: Snapshot, action: Action) -> Iterator[Finding]:
    if not (isinstance(action, WriteSecret) and snapshot.cluster.annotation("applications")):
        return
    for user in custom_users(snapshot.cluster):
        is_changed = user.secret == action.name and user.key in action.changed_keys
        if is_changed and (wait := _harmful_until(snapshot, user, action.data.get(user.key))):
            yield action.held_back(f"The password of {user.name} is not replaced until {wait}.")


def _harmful_until(snapshot: Snapshot, user: CustomUser, password: bytes | None) -> str:
    if "applications" in snapshot.asked.faults:
        return f"{PREFIX}applications is corrected"
    if (application := application_of(snapshot, user.name)) is None:
        return ""
    if reason := pair_rules.why_never(snapshot, application.name):
        return f"this is mended: {reason}"
    binding, rotation = binding_of(snapshot, application.name), rotations_of(snapshot).of(application.name)
    if binding is None or binding.latest.user == user.name:
        return f"the Secret of application {application.name} has the other user"
    if rotation is None:
        return f"a rotation of application {application.name} has begun"
    if wait := _out_of_order_until(snapshot, rotation, user, password):
        return wait
    if wait := unkept_until(snapshot) or _unreplaceable_until(snapshot, rotation, user, binding):
        return wait
    return pair_rules.held_until(snapshot, rotation, user)


def _out_of_order_until(snapshot: Snapshot, rotation: Rotation, user: CustomUser, password: bytes | None) -> str:
    values, wanted = pair_values_of(snapshot, rotation.application), (user.name, password)
    if rotation.phase == Phase.BEGUN and wanted == (rotation.to_user, values.new):
        return pair_rules.unsafe_until(snapshot) or _out_of_turn_until(snapshot, rotation)
    if rotation.phase == Phase.SWITCHED and wanted == (rotation.from_user, values.final):
        return pair_rules.unsafe_until(snapshot) or pair_rules.in_grace_until(snapshot, rotation)
    if rotation.returning and wanted == (rotation.from_user, values.old):
        return rules.busy_until(snapshot)
    return "its rotation has come to that step, and keeps that value"


def _unreplaceable_until(snapshot: Snapshot, rotation: Rotation, user: CustomUser, binding: Binding) -> str:
    """The application must have a login that works, and an undo the password that is replaced."""
    values, pair = pair_values_of(snapshot, rotation.application), pair_named(snapshot, rotation.application)
    if rotation.returning or pair is None:
        return ""
    if password_of(snapshot, user) != (values.idle if user.name == rotation.to_user else values.old):
        return "the rotation's Secret keeps its present password"
    return pair_rules.unproven_until(snapshot, pair.other_than(user), binding.secret.data.get("password", b""))


def _out_of_turn_until(snapshot: Snapshot, rotation: Rotation) -> str:
    if not needs_turn(snapshot):
        return ""
    turns = snapshot.answers.need(ReadTurns())
    if isinstance(turns, Unreachable) or not turns.is_held(snapshot, rotation):
        return "it is this cluster's turn"
    return ""


class SwitchBinding(WriteBinding):
    """Publishes the pair's other user."""

    may_change_user = True

    def refusals(self, snapshot: Snapshot) -> Iterable[Finding]:
        yield from super().refusals(snapshot)
        user = self.pair.user(self.login.username.decode())
        rotation = rotations_of(snapshot).of(self.pair.name)
        if user is None or rotation is None or rotation.user_to_publish != user.name:
            yield self.deferred("no rotation has come to that step")
        elif wait := pair_rules.unproven_until(snapshot, user, self.login.password):
            yield self.held_back(f"Secret {self.name} is not switched to {user.name} until {wait}.")
