"""AWS Secrets Manager: versions that never change, and labels that move between them."""

import json
from dataclasses import dataclass, field

CURRENT, PENDING, PREVIOUS = "AWSCURRENT", "AWSPENDING", "AWSPREVIOUS"
_ARN = "arn:aws:secretsmanager:eu-west-1:000000000000:secret:"


class StoreError(Exception):
    """Its argument is AWS's code."""


@dataclass
class StoredSecret:
    versions: dict = field(default_factory=dict)
    labels: dict = field(default_factory=dict)

    def stages(self, version):
        return [label for label, labelled in self.labels.items() if labelled == version]

    def label(self, label, version):
        if label == CURRENT and self.labels.get(CURRENT, version) != version:
            self.labels[PREVIOUS] = self.labels[CURRENT]
        self.labels[label] = version


class Store:
    """The methods with capitalised parameters are those of boto3's client."""

    def __init__(self, on_value):
        self.secrets = {}
        self.down = False
        self._on_value = on_value

    def current(self, name):
        secret = self.secrets[name]
        return json.loads(secret.versions[secret.labels[CURRENT]])

    def put(self, name, value):
        self.secrets.setdefault(name, StoredSecret())
        self.put_secret_value(name, json.dumps(value))

    def begin_rotation(self, name):
        """The version to rotate to. A rotation that did not finish is tried again with its own."""
        secret = self.secrets[name]
        if secret.labels.get(PENDING) in (None, secret.labels[CURRENT]):
            secret.labels[PENDING] = f"pending-{len(secret.versions):024}"
        return secret.labels[PENDING]

    def _secret(self, secret_id):
        if (secret := self.secrets.get(secret_id.removeprefix(_ARN))) is None:
            raise StoreError("ResourceNotFoundException")
        return secret

    def describe_secret(self, SecretId):
        secret, name = self._secret(SecretId), SecretId.removeprefix(_ARN)
        stages = {version: secret.stages(version) for version in secret.labels.values()}
        return {"Name": name, "ARN": _ARN + name, "RotationEnabled": True, "VersionIdsToStages": stages}

    def get_secret_value(self, SecretId, VersionId=None, VersionStage=CURRENT):
        secret = self._secret(SecretId)
        version = VersionId or secret.labels.get(VersionStage)
        if version not in secret.versions:
            raise StoreError("ResourceNotFoundException")
        return {"SecretString": secret.versions[version], "VersionId": version, "VersionStages": secret.stages(version)}

    def put_secret_value(self, SecretId, SecretString, VersionStages=(CURRENT,), ClientRequestToken="", **_):
        secret = self._secret(SecretId)
        version = ClientRequestToken or f"version-{len(secret.versions):024}"
        if secret.versions.setdefault(version, SecretString) != SecretString:
            raise StoreError("ResourceExistsException")
        for label in VersionStages:
            secret.label(label, version)
        self._on_value({key: text.encode() for key, text in json.loads(SecretString).items()})
        return {"VersionId": version}

    def update_secret_version_stage(self, SecretId, VersionStage, MoveToVersionId=None, RemoveFromVersionId=None):
        secret = self._secret(SecretId)
        holder = secret.labels.get(VersionStage)
        if holder != RemoveFromVersionId and not (RemoveFromVersionId is None and holder == MoveToVersionId):
            raise StoreError("InvalidParameterException")
        if MoveToVersionId:
            secret.label(VersionStage, MoveToVersionId)
        else:
            del secret.labels[VersionStage]
        return {}
