"""Reads a site's ClusterQueues, Cohorts, LocalQueues, ResourceFlavors and Kueue Configuration."""

import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from sim.model.accounts import MAX_DEPTH, lineage
from sim.model.cohorts import Layout, Member
from sim.model.errors import InputError, some_of, suggest
from sim.sites.kueue.kubernetes import Field, objects_in
from sim.sites.kueue.settings import Settings
from sim.sites.kueue.specs import Spec
from sim.sites.settings import digest

KINDS = ("ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Configuration")
GROUPS = ("", "kueue.x-k8s.io", "config.kueue.x-k8s.io")
_VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
_BEAR_ON_ADMISSION = ("Namespace", "PriorityClass", "ResourceQuota", "LimitRange")
EMBEDDED_CONFIGURATION = "controller_manager_config.yaml"
ACCOUNT_ANNOTATION = "schedsim/account"
"""On a LocalQueue: the account whose jobs go to it, which need not be a Kubernetes name."""


class Manifests:
    """A site's Kueue objects. `notes` lists what is not modelled, and what is ignored."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.layout = Layout([], [])
        self.settings = Settings()
        self.node_labels: dict[str, dict[str, str]] = {}
        """By flavor."""
        self._seen: dict[tuple[str, str], Field] = {}
        self._local: dict[str, tuple[str, str]] = {}
        """By `namespace/name`: each LocalQueue's ClusterQueue, and where that is written."""
        self._annotated: dict[str, list[str]] = {}
        """By account: the LocalQueues whose annotation names it."""
        self._resources: dict[str, None] = {}
        self._other_kinds: dict[str, None] = {}
        found = [own for kind, item in objects_in(path) for own in self._kueues(kind, item)]
        for kind, version, item in sorted(found, key=lambda one: one[0] != "Configuration"):
            self._read(kind, version, item)
        self._queues = {queue.name: queue for queue, _ in self.layout.queues}
        if not self._queues:
            others = f" It has {some_of(self._other_kinds)}." if self._other_kinds else ""
            raise InputError(f"{path} holds no ClusterQueue.{others}")
        if not any(quota.is_gpu for quota in self.layout.quotas):
            raise InputError(
                f"{path} has no quota for a resource like nvidia.com/gpu. Its resources: "
                f"{some_of(self._resources) or 'none'}."
            )
        self._link_cohorts()
        self._note_stopped_lenders()
        self._names = self._index()
        del self._seen  # it holds the parsed files, which are slow to copy
        self.strategies = self.settings.strategies
        self.notes = list(self._notes())

    def queue_named(self, account: str) -> str | None:
        """Return the ClusterQueue that an account stands for, if any.

        The account is in a LocalQueue's annotation, or is its `namespace/name`; or else its last
        part is the name of a ClusterQueue, of a LocalQueue or of a namespace, tried in that order.
        """
        last = account.rpartition("/")[2]
        stale = None
        names = (unicodedata.normalize("NFC", account), account, last, last, last)
        for index, name in zip(self._names, names, strict=True):
            found = index.get(name, {})
            if len(live := [queue for queue in found if queue in self._queues]) > 1:
                raise InputError(
                    f"In {self.path}, account {account} could mean any of the ClusterQueues "
                    f"{some_of(live)}. Write it in the trace as a LocalQueue's namespace/name."
                )
            if live:
                return live[0]
            stale = stale or next(iter(found.items()), None)
            if found and (account in self._local or index is self._names[0]):
                break
        if stale:
            queue, where = stale
            raise InputError(
                f"{where}: there is no ClusterQueue {queue}, which account {account} needs. "
                f"{suggest(queue, self._queues)}"
            )
        return None

    def local_queues(self, account: str, queue: str) -> list[str]:
        """Return the LocalQueues through which an account's jobs may reach their ClusterQueue."""
        feeding = [name for name, (target, _) in self._local.items() if target == queue]
        known_as = {*lineage(account), *self._annotated.get(account, ())}
        exact = [name for name in feeding if name in known_as]
        named = [name for name in feeding if set(name.split("/")) & set(account.split("/"))]
        return exact or named or feeding

    def _kueues(self, kind: str, item: Field) -> Iterator[tuple[str, str, Field]]:
        """Yield the object with its kind and version, if it is one of Kueue's that is read."""
        group, _, version = item["apiVersion"].text().rpartition("/")
        if kind == "ConfigMap" and (text := item["data"][EMBEDDED_CONFIGURATION]):
            for document in text.embedded():
                yield from self._kueues(document["kind"].text() or kind, document)
        elif group not in GROUPS:
            self._other_kinds[f"{kind} of {group}"] = None
            self._watch_other(kind, group, item)
        elif kind not in KINDS:
            if get_close_matches(kind.lower(), map(str.lower, KINDS), cutoff=0.9):
                item["kind"].choice(KINDS)
            self._other_kinds[kind] = None
            self._watch_other(kind, group, item)
        elif version and version not in _VERSIONS[: 3 if kind == "Cohort" else 2]:
            item["apiVersion"].stop(f"{kind} {version} is not supported. Use v1beta1 or v1beta2.")
        else:
            yield kind, version, item

    def _watch_other(self, kind: str, group: str, item: Field) -> None:
        """Keep a digest of an object that is not read, if it bears on admission."""
        if kind in _BEAR_ON_ADMISSION or (group in GROUPS[1:] and kind != "Workload"):
            metadata = item["metadata"]
            name = "/".join(filter(None, (metadata[key].text() for key in ("namespace", "name"))))
            fields = item.others("apiVersion", "kind", "metadata", "status", "description")
            for field in [metadata["labels"]] if kind == "Namespace" else fields:
                if field:
                    self.settings.watch((kind, name), field.name, digest(field.flat()))

    def _read(self, kind: str, version: str, item: Field) -> None:
        if kind == "Configuration":
            self._check_unique(kind, "of Kueue", item)
            self.settings.configure(item, version)
            return
        item.only("apiVersion", "kind", "metadata", "spec", "status")
        name, spec = item["metadata"]["name"].required(), item["spec"]
        if kind == "LocalQueue":
            name = f"{item['metadata']['namespace'].text() or 'default'}/{name}"
        self._check_unique(kind, name, item)
        if item["metadata"]["deletionTimestamp"]:
            self.settings.leave_out((kind, name), "deletionTimestamp")
            self.settings.watch((kind, name), "deletionTimestamp", "set")
        if kind == "LocalQueue":
            target = self.settings.read_only((kind, name), spec, "clusterQueue")["clusterQueue"]
            self._local[name] = (target.required(), target.where)
            if account := item["metadata"]["annotations"][ACCOUNT_ANNOTATION].text():
                self._annotated.setdefault(account, []).append(name)
        elif kind == "ResourceFlavor":
            labels = self.settings.read_only((kind, name), spec, "nodeLabels", "tolerations")
            self.node_labels[name] = {one.name: one.text() for one in labels["nodeLabels"].others()}
            if labels["tolerations"]:
                self.settings.watch((kind, name), "tolerations", labels["tolerations"].flat())
        else:
            read = Spec((kind, name), spec, self.settings)
            if kind == "Cohort":
                self.layout.cohorts.append(read.member())
            else:
                self.layout.queues.append((read.member(), read.rules()))
            self._resources |= read.resources

    def _check_unique(self, kind: str, name: str, item: Field) -> None:
        if first := self._seen.get((kind, name)):
            item.stop(f"{kind} {name} appears twice. It is also in {first.where}.")
        self._seen[kind, name] = item

    def _link_cohorts(self) -> None:
        """Add the cohorts that are only named as parents, and refuse cycles."""
        parents = {cohort.name: cohort.cohort for cohort in self.layout.cohorts}
        for member in self.layout.members:
            if member.cohort is not None and member.cohort not in parents:
                parents[member.cohort] = None
                self.layout.cohorts.append(Member(member.cohort))
        self._roots = {}
        for name in parents:
            chain = [name]
            while (above := parents[chain[-1]]) is not None:
                if above in chain:
                    loop = " > ".join([*chain[chain.index(above) :], above])
                    self._seen["Cohort", above].stop(f"cohorts form a cycle: {loop}.")
                if len(chain) > MAX_DEPTH:
                    self._seen["Cohort", name].stop(f"cohorts are over {MAX_DEPTH} levels deep.")
                chain.append(above)
            self._roots[name] = chain[-1]

    def _note_stopped_lenders(self) -> None:
        """In Kueue a queue that is stopped or being deleted lends nothing, which its tree feels."""
        for setting in ("stopPolicy", "deletionTimestamp"):
            for kind, name in list(self.settings.unmodelled.get(("ClusterQueue", setting), ())):
                if cohort := self._queues[name].cohort:
                    self.settings.leave_out((kind, name), setting, ("Cohort", self._roots[cohort]))

    def _index(self) -> list[dict[str, dict[str, str]]]:
        """Index the ClusterQueues by each kind of name that `queue_named` tries."""
        own = {name: {name: ""} for name in self._queues}
        index: list[dict[str, dict[str, str]]] = [{}, own, {}, {}]
        for full_name, (queue, where) in self._local.items():
            namespace, _, name = full_name.partition("/")
            for at, key in ((0, full_name), (2, name), (3, namespace)):
                index[at].setdefault(key, {})[queue] = where
        annotated = {
            account: dict(map(self._local.__getitem__, names))
            for account, names in self._annotated.items()
        }
        return [annotated, *index]

    def _notes(self) -> Iterator[str]:
        for setting in self.settings.unmodelled:
            yield f"In the manifests but not modelled: {self.settings.describe(setting)}."
        if self._other_kinds:
            kinds = some_of(self._other_kinds, 20)
            yield f"In the manifests but not modelled: other kinds of object ({kinds})."
        if stale := [name for name, (queue, _) in self._local.items() if queue not in self._queues]:
            yield f"LocalQueues whose ClusterQueue is gone are ignored: {some_of(stale, 20)}."
