"""Keeps account of what the manifests say that is not modelled, and reads the Configuration."""

from collections import defaultdict
from difflib import get_close_matches

from sim.model.cohorts import STRATEGY_LISTS
from sim.model.errors import some_of, suggest
from sim.sites.kueue.kubernetes import Field
from sim.sites.settings import Setting, digest

Subject = tuple[str, str]
"""An object's kind and name."""
CONFIGURATION: Subject = ("Configuration", "")

_IRRELEVANT = (
    *("apiVersion", "kind", "metadata", "namespace", "health", "metrics", "webhook", "tls"),
    *("leaderElection", "controller", "clientConnection", "internalCertManagement"),
    *("pprofBindAddress", "queueVisibility", "visibilityServer", "objectRetentionPolicies"),
    *("integrations", "manageJobsWithoutQueueName", "managedJobsNamespaceSelector"),
)
"""The Configuration's keys for running the controller, or for which jobs become workloads."""
_SWITCHED_OFF = {"stopPolicy": "None", "admissionMode": "NoAdmissionFairSharing"}
_SHOWN = (
    *("stopPolicy", "admissionChecks", "admissionChecksStrategy", "admissionFairSharing"),
    *("admissionMode", "fairSharing", "matchExpressions", "matchLabels", "nodeTaints"),
    *("topologyName", "transformations"),
)
"""Fields that are known to hold no secret. Of the others, only a digest is kept."""
_FLAGS = ("true", "false", "True", "False")


class Settings:
    """The Configuration, and every setting of any object that a replay leaves out."""

    def __init__(self) -> None:
        self.strategies: tuple[str, ...] | None = None
        """Fair sharing's preemption strategies: empty if it is off, None with no Configuration."""
        self.excluded: tuple[str, ...] = ()
        """The prefixes of the resources that Kueue counts against no quota."""
        self.unmodelled: dict[tuple[str, str], list[Subject]] = defaultdict(list)
        """By kind of object and setting: the objects on whose jobs it bears."""
        self.watched: list[Setting] = []
        """With their values: those settings, and others that a replay takes no notice of."""
        self._owners: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._ignores_undeclared = False

    def leave_out(self, subject: Subject, setting: str, *also: Subject) -> None:
        """Note a setting of the subject, which bears on its jobs and on those of `also`."""
        kind, name = subject
        self._owners[kind, setting][name] = None
        self.unmodelled[kind, setting] += [subject, *also]

    def watch(self, subject: Subject, name: str, value: str) -> None:
        self.watched.append(Setting(name, value, owner=subject))

    def describe(self, key: tuple[str, str]) -> str:
        kind, setting = key
        if kind == CONFIGURATION[0]:
            return f"{setting} in the Configuration"
        return f"{setting} in {kind} {some_of(self._owners[key])}"

    def read_only(self, subject: Subject, field: Field, *read: str) -> Field:
        """Leave out the field's other keys, and return it.

        Kueue gains fields, so an unknown one is an error only if it looks like a typo.
        """
        for other in field.others(*read):
            if get_close_matches(other.name.lower(), map(str.lower, read), cutoff=0.8):
                other.stop(f"unknown key {other.name} in {field.name}. {suggest(other.name, read)}")
            if other.name not in _SWITCHED_OFF or other.text() != _SWITCHED_OFF[other.name]:
                inside = field.name != "spec" and field.name.isidentifier()
                name = f"{field.name}.{other.name}" if inside else other.name
                self.leave_out(subject, name)
                is_shown = other.name in _SHOWN or field.name == "featureGates"
                self.watch(subject, name, other.flat() if is_shown else digest(other.flat()))
        return field

    def needs_no_quota(self, resource: str) -> bool:
        """Whether Kueue admits a workload that asks for the resource to a queue that lacks it."""
        return self._ignores_undeclared or resource.startswith(self.excluded)

    def configure(self, item: Field, version: str) -> None:
        read = ("fairSharing", "resources", "featureGates", "waitForPodsReady")
        self.read_only(CONFIGURATION, item, *read, *_IRRELEVANT)
        self.read_only(CONFIGURATION, item["featureGates"])
        if _is_on(item["waitForPodsReady"], version):
            self.leave_out(CONFIGURATION, "waitForPodsReady")
            self.watch(CONFIGURATION, "waitForPodsReady", item["waitForPodsReady"].flat())

        fair = self.read_only(CONFIGURATION, item["fairSharing"], "enable", "preemptionStrategies")
        listed, both = fair["preemptionStrategies"], STRATEGY_LISTS[0]
        chosen = tuple(entry.choice(both) for entry in listed.items()) or both
        if chosen not in STRATEGY_LISTS:
            listed.stop(f"list {' or '.join(both)}, or both in that order.")
        self.strategies = chosen if _is_on(fair, version) else ()

        resources = item["resources"]
        self.read_only(CONFIGURATION, resources, "excludeResourcePrefixes", "quotaCheckStrategy")
        self.excluded = tuple(
            one.required() for one in resources["excludeResourcePrefixes"].items()
        )
        self._ignores_undeclared = resources["quotaCheckStrategy"].text() == "IgnoreUndeclared"
        for name in ("excludeResourcePrefixes", "quotaCheckStrategy"):
            if resources[name]:
                self.watch(CONFIGURATION, f"resources.{name}", resources[name].flat())


def _is_on(section: Field, version: str) -> bool:
    """In v1beta1 a section has a switch. Later, it is on by being there."""
    if section["enable"]:
        return section["enable"].choice(_FLAGS).lower() == "true"
    return bool(section) and version != "v1beta1"
