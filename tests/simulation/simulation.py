"""One run: a world, the product in it, the steps that were taken, and the invariants that they broke."""

import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.simulation import first_day, invariants
from tests.simulation.invariants.change import Change, View
from tests.simulation.product import seams
from tests.simulation.product.functions import Functions
from tests.simulation.product.lookup import find
from tests.simulation.product.process import FUNCTIONS, Interference, Killed
from tests.simulation.steps import STEPS
from tests.simulation.steps.backups import back_up_and_go_on
from tests.simulation.world import backups, tasks
from tests.simulation.world.api import CLUSTERS, ApiServer, decoded
from tests.simulation.world.clock import MINUTE
from tests.simulation.world.names import DISASTER, OPERATOR, USERS
from tests.simulation.world.truth import Fault, faults_of
from tests.simulation.world.world import ROUND_SECONDS, World

# While nothing moves, the functions are called after each of these gaps, and then at the end of the wait.
_QUIET_GAPS = (50, 11 * MINUTE)
_MOST_BUSY_TURNS = 25
_ROUNDS_IN_A_TURN = 8


class Violation(NamedTuple):
    invariant: str
    case: str
    """With the invariant, it tells one kind of violation from another."""
    words: str

    @property
    def kind(self):
        return f"{self.invariant}: {self.case}"


class Simulation(ExitStack):
    def __init__(self, shape, make_api=ApiServer, narrate=None):
        super().__init__()
        self.shape, self._narrate = shape, narrate
        self.world = World(tuple(map(int, shape.operator_version.split("."))), make_api)
        self.interference, self.processes = Interference(), []
        self.trace, self.violations, self.reached = [], [], Counter()
        self.tenants = first_day.install(self.world, shape)
        self.enter_context(seams.joined(self))
        try:
            self.functions = Functions(self)
            self.world.api.observers.append(self._observe)
            self._start()
        except BaseException:
            self.close()
            raise

    def _start(self):
        if self.shape.starts_running:
            self.functions.run_those_due()
            self.pass_time(MINUTE)
        if self.shape.starts_backed_up and self.shape.backups:
            # Only a time between two changes strands a restore.
            changes = 2 if self.shape.point_in_time else 1
            for tenant in self.tenants.values():
                back_up_and_go_on(self, tenant, kind="logical", changes=changes)

    def take(self, name, tenant=0, then=0, **choices):
        """One step for the tenant of that number, and `then` seconds. Returns whether it applied."""
        step, tenants = STEPS[name], list(self.tenants.values())
        chosen = tenants[tenant % len(tenants)]
        if not step.applies(self, chosen):
            return False
        self.trace.append({"name": name, "tenant": tenant, "then": then, **choices})
        self.narrate(f"STEP {self.trace[-1]}")
        self.reached[f"step {name}"] += 1
        self.world.clock.advance(1)
        if step.disturbs:
            for touched in tenants:
                touched.touched_at = self.world.clock.seconds
        try:
            step.take(self, chosen, **(step.defaults | choices))
            self._note_faults()
            self.pass_time(then)
            # The step may have replaced a tenant.
            for checked in self.tenants.values():
                self.check(invariants.AFTER_STEP, checked)
        except Exception as error:
            # As a violation it gets a trace, and does not end a long run.
            self.violations.append(Violation("the_model_copes", type(error).__name__, traceback.format_exc(-3)))
        return True

    def check(self, group, *arguments):
        for invariant in group:
            for case, words in invariant(self, *arguments) or ():
                self.violations.append(Violation(invariant.__name__, case, words))
                self.narrate(f"VIOLATION {self.violations[-1]}")

    @cached_property
    def directory(self):
        """For the files of the person at the keyboard."""
        return Path(self.enter_context(TemporaryDirectory(prefix="simulation-")))

    def narrate(self, line):
        if self._narrate:
            self._narrate(f"{self.world.clock.stamp} {line}")

    def pass_time(self, seconds):
        """A long wait is a few calls of the functions, and not one a minute: they must cope with late events."""
        clock = self.world.clock
        end, gaps, busy_turns = clock.seconds + seconds, iter(_QUIET_GAPS), 0
        while clock.seconds < end:
            changes = self.world.changes
            self._turn(end)
            if self.world.changes != changes and busy_turns < _MOST_BUSY_TURNS:
                gaps, busy_turns = iter(_QUIET_GAPS), busy_turns + 1
            else:
                left = max(self._next_stop(end) - clock.seconds - ROUND_SECONDS, 0)
                clock.advance(min(next(gaps, left), left))

    def _next_stop(self, end):
        """A long wait also stops for the last run of each backup task in it, which stands for the earlier ones."""
        runs = (tasks.last_run_by(site, end) for site in self.world.sites.values())
        return min((run for run in runs if run and run > self.world.clock.seconds), default=end)

    def _turn(self, end):
        """The controllers go on until they are done, and then the functions look."""
        for _ in range(_ROUNDS_IN_A_TURN):
            self.world.clock.advance(ROUND_SECONDS)
            moved = self.world.round()
            self._note_faults()
            if not moved or self.world.clock.seconds >= end:
                break
        if all(process.name != FUNCTIONS for process in self.processes):
            self.functions.run_those_due()

    def _note_faults(self):
        for tenant in self.tenants.values():
            since, site = tenant.faulty_since, tenant.site
            tenant.faulty_since = {
                fault: since.get(fault, self.world.clock.seconds) for fault in faults_of(self.world, site)
            }
            if tenant.changed_unseen_at and tenant.faulty_since.keys() & {Fault.LOGINS, Fault.CUSTOM_LOGIN}:
                tenant.taken_beside_a_change |= {backup.name for backup in backups.running(site)}
            if not site.clients_trust and site.running:
                site.clients_trust = site.running[0].tls.server_cas

    def faults(self, tenant):
        """Each thing that is wrong now, and since when."""
        self._note_faults()
        return tenant.faulty_since

    def is_calm(self):
        """Whether no fault is in force or to come."""
        world = self.world
        operator_is_sound = world.operator_runs and world.operator_cut_off_after is None
        world_is_sound = operator_is_sound and not world.kubelet_is_quick and not world.store.down
        world_is_sound &= not any(site.bucket.down or site.is_held_up for site in world.sites.values())
        world_is_sound &= not any(site.task_is_stalled for site in world.sites.values())
        return world_is_sound and self.interference == Interference() and not self.functions.stopped

    def _observe(self, write, before, after):
        if (tenant := self.tenants.get(write.namespace)) is None or write.manager == DISASTER:
            return
        if write.plural not in ("events", "pods"):
            self.narrate(f"  {write.manager}: {write.verb} {write.plural} {write.namespace}/{write.name}")
        if write.plural == CLUSTERS and write.manager.startswith(("kubectl", "kustomize", "flux")):
            tenant.note_requests(before, after)
        elif (write.plural, write.name) == ("secrets", USERS):
            tenant.note_passwords(decoded(before))
        elif write.plural == "events":
            self.reached[f"Event {after['reason']}"] += 1
            self.narrate(f"  Event {after['reason']}: {after['message']}")
        if write.manager not in (OPERATOR, "kubelet"):
            self.check(invariants.ON_API_WRITE, tenant, write, before, after)

    # The seams call what follows.

    def caller(self):
        """The process that is making a request. One that was killed makes no more."""
        if self.processes[-1].killed:
            raise Killed
        return self.processes[-1]

    @contextmanager
    def running(self, process):
        self.processes.append(process)
        try:
            yield
        except Killed:
            self.reached["killed after a write"] += 1
            self.narrate(f"  {process.name} killed")
        except (find("Failure"), find("Unreachable")) as error:
            self.said(f"an error of {process.name}", str(error))
        except Exception as error:
            self.said(f"an error of {process.name}", f"an internal fault: {error!r}")
        finally:
            self.processes.pop()

    @contextmanager
    def writing(self, namespace, kind, name, record=False):
        """Around each write of the product's. `record` marks one to an Event or to the cluster's annotations."""
        process, tenant = self.caller(), self.tenants.get(namespace)
        if not record:
            self.interference.before_write(process)
        before = View.of(self.world, tenant) if tenant and not record else None
        yield
        self.check(invariants.ON_ANY_WRITE, process, tenant, kind, name)
        if before:
            self.narrate(f"  {process.name} wrote {kind} {name}")
            self.check(invariants.ON_CHANGE, Change(process, tenant, kind, name, before, View.of(self.world, tenant)))
        self.interference.after_write(process, record=record)

    def sleep(self, seconds):
        """It oversleeps more and more, as on a busy machine. That keeps a long wait to a few looks."""
        process = self.caller()
        seconds = max(int(seconds), ROUND_SECONDS, process.slept // 2)
        process.slept += seconds
        self.pass_time(seconds)

    def said(self, where, text):
        self.narrate(f"  {where}: {text}")
        self.check(invariants.ON_OUTPUT, where, text)

    def functions_have_looked(self, tenant):
        self.check(invariants.AFTER_PASS, tenant)
