"""The storage engine and the configuration file of mongod and mongos."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import yaml

from ..model.findings import Code, Finding, listed, unknown
from ..psmdb.versions import Feature, image_tag, parse_version
from .fields import Field, groups_with_data, is_config_servers, replica_sets, routers

_ENGINES = ("wiredTiger", "inMemory")
_COMPRESSORS = ("none", "snappy", "zlib", "zstd")
_SECTIONS = (
    *("systemLog", "processManagement", "net", "security", "setParameter", "storage", "operationProfiling"),
    *("replication", "sharding", "auditLog", "cloud", "snmp", "basisTech", "oidc"),
)
_NOT_FOR_MONGOS = re.compile(
    r"storage\..*|replication\.(?!localPingThresholdMs).*|security\.authorization|operationProfiling\.mode"
)
_PROFILING_MODES = ("off", "slowOp", "all")
# Reading costs too much past this, and no real configuration comes near it.
_LONGEST = 64 * 1024
_DEEPEST = 3
_MOST_OPTIONS = 2000

_Options = list[tuple[str, yaml.Node]]


def _options(field: Field) -> _Options | None:
    """Each section and option with its dotted name, or None if the text is no YAML mapping."""
    if len(field.text) > _LONGEST:
        return []
    try:
        top = next(iter(yaml.compose_all(field.text, yaml.SafeLoader)), None)
    except (yaml.YAMLError, RecursionError):
        return None
    if top is None or top.tag.endswith(":null"):
        return []
    if not isinstance(top, yaml.MappingNode):
        return None
    options: _Options = []
    level: _Options = [("", top)]
    for _ in range(_DEEPEST):
        level = list(islice(_below(level), _MOST_OPTIONS))
        options += level
    return options


def _below(level: _Options) -> Iterator[tuple[str, yaml.Node]]:
    for name, node in level:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                yield f"{name}.{key.value}".lstrip("."), value


def _is_true(node: yaml.Node | None) -> bool:
    return node is not None and node.tag.endswith(":bool") and node.value.lower() in ("true", "yes", "on")


def _configurations(spec: Field) -> Iterator[Field]:
    for replica_set in replica_sets(spec):
        yield from (group["configuration"] for group in groups_with_data(replica_set))
    yield from (mongos["configuration"] for mongos in routers(spec))


def server_refused(spec: Field) -> Iterator[Finding]:
    for field in _configurations(spec):
        if (options := _options(field)) is None:
            yield field.refused(f"The operator cannot read {field} as a mapping in YAML.", "Correct its syntax.")
        elif not isinstance(dict(options).get("security"), yaml.MappingNode | None):
            message = f"The operator refuses {field}: security is no mapping."
            yield field["security"].refused(message, "Fill or remove it.")
    for replica_set in replica_sets(spec):
        yield from _replica_set_refused(spec, replica_set)


def _replica_set_refused(spec: Field, replica_set: Field) -> Iterator[Finding]:
    field, engine = replica_set["configuration"], replica_set["storage.engine"]
    options = dict(_options(field) or ())
    if engine.text == "mmapv1" or (is_config_servers(replica_set) and engine.is_none_of("wiredTiger")):
        yield engine.refused(f"The operator refuses {engine}.", "Use wiredTiger.")
    encryption = options.get("security.enableEncryption")
    if encryption and not encryption.tag.endswith(":bool"):
        message = f"The operator refuses {field}: security.enableEncryption is not true or false."
        yield field["security.enableEncryption"].refused(message, "Write it without quotes.")
    if engine.text == "inMemory" and _is_true(encryption):
        message = f"{replica_set} has the inMemory engine, which cannot be encrypted."
        yield field["security.enableEncryption"].refused(message, "Remove security.enableEncryption.")
    is_read = spec["pause"].is_off and spec.snapshot.versions.has(Feature.UNSAFE_FLAGS)
    if is_read and not isinstance(options.get("net.tls"), yaml.MappingNode | None):
        yield field["net.tls"].refused(f"The operator refuses {field}: net.tls is no mapping.", "Remove it.")


def server_fails(spec: Field) -> Iterator[Finding]:
    for replica_set in replica_sets(spec):
        engine, tiger = replica_set["storage.engine"], replica_set["storage.wiredTiger"]
        if engine.is_none_of(*_ENGINES, "mmapv1") and not is_config_servers(replica_set):
            yield engine.refused(f"mongod does not start with {engine}.", f"Use one of {listed(_ENGINES)}.")
        for compressor in (tiger["collectionConfig.blockCompressor"], tiger["engineConfig.journalCompressor"]):
            if engine.text != "inMemory" and compressor.is_none_of(*_COMPRESSORS):
                message = f"mongod does not start with {compressor}."
                yield compressor.refused(message, f"Use one of {listed(_COMPRESSORS)}.")
    for field in _configurations(spec):
        if len(field.text) > _LONGEST:
            message = f"{field} was not read, since it is over the limit of {_LONGEST:,} characters."
            advice = "Shorten it. To accept the gap, ignore this finding."
            yield unknown(Code.SpecNotUnderstood, spec.snapshot.cluster.ref, message, advice).at(field.path)
        program = "mongos" if field.path.startswith("sharding.mongos") else "mongod"
        for option, fault in _fatal_options(spec, _options(field) or [], program):
            yield field[option].refused(f"{program} does not start with {field}: {fault}.", "Correct or remove it.")


def _fatal_options(spec: Field, options: _Options, program: str) -> Iterator[tuple[str, str]]:
    """An option's name is repeated only if we know it, since a slip may have made a value part of one."""
    server, names = parse_version(image_tag(spec["image"].text)), [name for name, _ in options]
    counts = Counter(name for name, node in options if isinstance(node, yaml.ScalarNode))
    values = {name: node.value for name, node in options if isinstance(node, yaml.ScalarNode)}
    for section in dict.fromkeys(name.partition(".")[0] for name in values):
        if section not in (*_SECTIONS, "<<"):
            yield section, "it has a section that MongoDB does not know"
    # The operator writes a file with this section anew, and so drops what is repeated.
    for name, count in () if "security" in names else counts.items():
        if count > 1 and (section := name.partition(".")[0]) in _SECTIONS:
            yield name, f"it has an option under {section} twice"
    # The order in which mongod reads its options varies, so a start now and then gets past this one.
    if "net.ssl.mode" in values and spec.snapshot.versions.has(Feature.UNSAFE_FLAGS):
        yield "net.ssl.mode", "net.ssl.mode stands against spec.tls.mode"
    if not values.get("net.port", "1").isdigit():
        yield "net.port", "net.port is no number"
    if program == "mongos":
        for name in filter(_NOT_FOR_MONGOS.fullmatch, values):
            yield name, f"it has an option under {name.partition('.')[0]} that only mongod knows"
        return
    if "replication.localPingThresholdMs" in values:
        yield "replication.localPingThresholdMs", "only mongos knows replication.localPingThresholdMs"
    if values.get("operationProfiling.mode", "off") not in _PROFILING_MODES:
        yield "operationProfiling.mode", f"operationProfiling.mode is not one of {listed(_PROFILING_MODES)}"
    for name, gone_in in (("storage.journal.enabled", (6, 1)), ("storage.mmapv1", (4, 2))):
        if name in names and server and server >= gone_in:
            yield name, f"this version no longer has {name}"
