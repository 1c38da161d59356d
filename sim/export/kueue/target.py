"""Translates a cell for Kueue: objects to create and to change, and those that undo that."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from sim.config.cell import Cell
from sim.export import diffs, omissions
from sim.export.caps import GPUS, JOBS, Caps
from sim.export.kueue import objects
from sim.export.kueue.names import LABEL
from sim.export.kueue.objects import CONFIGURATION, Objects, as_yaml
from sim.export.kueue.options import BY_SHARE, OWN, SHAPE, USES_PRIORITY, KueueOptions
from sim.export.kueue.queues import RESOURCE, Queues
from sim.export.kueue.reshaping import Reshaping
from sim.export.subject import Subject
from sim.export.target import AFTER, MOST_LEVELS, Option, Routing, Translation, under
from sim.model.cohorts import STRATEGY_LISTS
from sim.model.errors import InputError, some_of
from sim.model.units import FOREVER
from sim.policies import FairShare
from sim.scenario.build import Scenario
from sim.sites.kueue.manifests import ACCOUNT_ANNOTATION, Manifests

_ADDED, _CHANGED, _EARLIER = "added.yaml", "changed.yaml", "earlier.yaml"
_CONFIGURATION, _EARLIER_CONFIGURATION = "configuration.yaml", "earlier-configuration.yaml"
_HERE = 'cd "$(dirname "$0")"'


class KueueTarget:
    name, policy = "Kueue", "kueue"

    def __init__(self, subject: Subject, scenario: Scenario, namespace: str) -> None:
        if not LABEL.fullmatch(namespace):
            raise InputError(
                f"namespace={namespace} is not a Kubernetes name. Use up to 63 small letters, "
                "digits and hyphens."
            )
        self._cell, self._scenario, self._namespace = subject.cell, scenario, namespace
        own = subject.cell.config.policy.get("manifests")
        path = Path(own).expanduser() if own else subject.manifests
        self._manifests = Manifests(path) if path else None
        self._start = objects.read_objects(path) if path else {}
        self._before = objects.read_objects(subject.manifests) if subject.manifests else {}
        self._caps = Caps(subject.cell, scenario, of_tree=True)
        has_caps = any(GPUS in own for own in self._caps.accounts.values())
        self._options = KueueOptions(subject.cell, has_manifests=bool(path), has_caps=has_caps)
        self.present_files = [subject.manifests] if subject.manifests else []

    def choices(self) -> list[list[Option]]:
        return self._options.choices

    def reading(self, after: Path) -> Cell:
        return under(self._cell, self.policy, {"manifests": str(after)}, site={"qos_file": None})

    def translate(self, keys: Mapping[str, Any]) -> Translation:
        found = Translation(omitted=list(self._options.omitted))
        found.routing = Routing({one.path: one.path for one in self._scenario.accounts})
        after, caps = deepcopy(self._start), self._caps
        if self._manifests:
            self._reshape(after, keys, caps, found)
        else:
            self._create(after, keys, caps, found)
        objects.set_rules(after, keys)
        was = (self._manifests and self._manifests.strategies) or ()
        given = keys.get("preemption_strategies") or was
        is_fair = bool(given) if keys.get("fair_sharing") is None else keys["fair_sharing"]
        if (strategies := (given or STRATEGY_LISTS[0]) if is_fair else ()) != was:
            objects.set_fair_sharing(after, strategies)
        found.omitted += self._omitted(caps)
        if self._cell.config.site.slurm_conf:
            found.notes.append(
                "The replay keeps the partitions of slurm.conf, with their own rules. Kueue has "
                "none: jobs would need node selectors, and time limits of their own."
            )
        if kept := [" ".join(own) for own in self._before if own not in after]:
            found.notes.append(f"Objects that the cell lacks stay as they are: {some_of(kept)}.")
        self._write(self._before | after, found)
        return found

    def _reshape(
        self, after: Objects, keys: Mapping[str, Any], caps: Caps, found: Translation
    ) -> None:
        assert self._manifests is not None
        shape = keys[SHAPE]
        if shape == OWN and not keys["manifests"]:
            shape = BY_SHARE
            found.omitted.append("the cell's own queues: the site's stay, and follow the weights")
        reshaping = Reshaping(after, self._manifests, self._scenario, found)
        reshaping.reshape(shape)
        reshaping.cap(caps)
        if USES_PRIORITY not in keys and self._scenario.jobs.priority.nunique() > 1:
            found.omitted.append("ignoring the priorities of jobs, by which Kueue orders a queue")

    def _create(
        self, after: Objects, keys: Mapping[str, Any], caps: Caps, found: Translation
    ) -> None:
        queues = Queues(self._scenario, keys[SHAPE])
        queues.cap(caps)
        found.omitted += queues.omitted
        for manifest in queues.manifests(self._namespace):
            objects.add(after, manifest)
        found.notes.append(
            f"Jobs name their account's LocalQueue, in the namespace {self._namespace}, with the "
            f"label kueue.x-k8s.io/queue-name. Its annotation {ACCOUNT_ANNOTATION} has the account."
        )
        found.notes.append(
            f"All GPUs are {RESOURCE} of one flavor, whatever their type. The replay admits only "
            "jobs that have room on the nodes, as Kueue does with topology-aware scheduling, "
            "which these manifests do not set up."
        )
        if own := self._scenario.own_cluster:
            found.notes.append(
                f"The quotas count the added nodes: {self._scenario.cluster.gpus:,} GPUs, where "
                f"the site has {own.gpus:,}. Deploy them only once those nodes are installed."
            )
        priorities = sorted(map(int, self._scenario.jobs.priority.unique()))
        if USES_PRIORITY in keys and 1 < len(priorities) <= MOST_LEVELS:
            names = {own: f"priority-{own}".replace("--", "-minus-") for own in priorities}
            for priority, name in names.items():
                objects.add(after, objects.new("WorkloadPriorityClass", name, value=priority))
            found.notes.append(
                "Jobs must state their priority with the label kueue.x-k8s.io/priority-class: "
                f"{', '.join(names.values())}. The replay assumes that they do."
            )
        else:
            found.routing = found.routing._replace(has_priorities=False)
            if USES_PRIORITY in keys and len(priorities) > 1:
                found.omitted.append(f"the jobs' priorities: {len(priorities):,} are too many")

    def _omitted(self, caps: Caps) -> Iterator[str]:
        """Kueue caps neither users, counts of jobs nor time."""
        config, written = self._cell.config, self._cell.written["limits"]
        yield from caps.omitted
        for key in ("gpus_per_user", "jobs_per_user", "users"):
            yield from [omissions.typed(f"limits.{key}", written[key])] if written.get(key) else []
        if config.limits.max_time_s < FOREVER:
            yield omissions.typed("limits.max_time", written["max_time"])
        if counted := [path for path, own in caps.accounts.items() if JOBS in own]:
            yield f"the caps on the running jobs of {some_of(counted, 20)}"
        site = self._scenario.site
        if site.qos and any(site.qos.caps.values()):
            yield f"the limits of QOS in {config.site.qos_file}"
        every = site.associations.every() if site.associations else ()
        written_caps = {
            cap.written.partition("=")[0]
            for own in every
            for cap in own.values()
            if not cap.written.startswith("GrpTRES=gres/gpu=")
        }
        yield from (f"{name} in {config.accounts.file}" for name in sorted(written_caps))
        has_budgets = isinstance(self._cell.new_policy(), FairShare)
        fields = {"max_protection_s": "max_protection"} if has_budgets else {}
        yield from omissions.of_accounts(self._scenario.accounts, fields)

    def _write(self, after: Objects, found: Translation) -> None:
        before, files = self._before, found.files
        differing = [own for own in after if after[own] != before.get(own)]
        found.changes = [
            f"{' '.join(own).strip()}: {'changed' if own in before else 'added'}"
            for own in differing
        ]
        added = [after[own] for own in differing if own not in before and own != CONFIGURATION]
        changed = [own for own in differing if own in before and own != CONFIGURATION]
        files[f"{AFTER}/manifests.yaml"] = text = as_yaml(after.values())
        if before and differing:
            files["manifests.diff"] = diffs.patch("manifests.yaml", as_yaml(before.values()), text)
        do, undo = list[str](), list[str]()
        if added:  # create fails on an object that is there, which the way back would delete
            files[_ADDED] = as_yaml(added)
            do += [f"kubectl create --dry-run=server -f {_ADDED}", f"kubectl create -f {_ADDED}"]
            undo.append(f"kubectl delete --ignore-not-found -f {_ADDED}")
        if changed:
            files[_CHANGED] = as_yaml(after[own] for own in changed)
            files[_EARLIER] = as_yaml(before[own] for own in changed)
            do.append(f"kubectl apply -f {_CHANGED}")
            undo.insert(0, f"kubectl apply -f {_EARLIER}")
        if do:
            found.add_scripts(f"Kueue's queues for {self._cell.label}", [_HERE], do, undo)
            found.steps.append("Run `sh apply.sh`.")
            found.way_back.append(
                "Run `sh undo.sh`, unless apply.sh found that an object was already there. A queue "
                "is deleted once its jobs have ended."
            )
        if CONFIGURATION in differing:
            self._write_configuration(after, found)

    def _write_configuration(self, after: Objects, found: Translation) -> None:
        where = "in the ConfigMap kueue-manager-config, and restart kueue-controller-manager"
        found.files[_CONFIGURATION] = as_yaml([after[CONFIGURATION]])
        found.steps.append(f"Make fairSharing as it is in {_CONFIGURATION} {where}.")
        if CONFIGURATION in self._before:
            found.files[_EARLIER_CONFIGURATION] = as_yaml([self._before[CONFIGURATION]])
            found.way_back.append(f"Make fairSharing as it is in {_EARLIER_CONFIGURATION} {where}.")
        else:
            found.way_back.append(f"Remove fairSharing, if it was not there before, {where}.")
