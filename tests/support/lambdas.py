"""serverless.yml's own rules and queues on moto, and a stand-in for Lambda's poller, which moto lacks."""

import json
from functools import cache

import yaml

from psmdb_reconciler.entrypoints import aws_lambda
from psmdb_reconciler.model.settings import FUNCTION_NAMES
from tests.support.paths import ROOT


class _Loader(yaml.SafeLoader):
    """Reads CloudFormation's tags as their text."""


_Loader.add_multi_constructor("!", lambda loader, tag, node: node.value if isinstance(node.value, str) else None)
SERVERLESS = yaml.load((ROOT / "serverless.yml").read_bytes(), _Loader)
ALARMS = {
    name: resource["Properties"]
    for name, resource in SERVERLESS["resources"]["Resources"].items()
    if resource["Type"] == "AWS::CloudWatch::Alarm"
}
_CACHED = ("_given", "_kube", "_reconciler", "_sink", "_receiver")


def cold_start(monkeypatch, **settings):
    for name in _CACHED:
        monkeypatch.setattr(aws_lambda, name, cache(getattr(aws_lambda, name).__wrapped__))
    for name, value in settings.items():
        monkeypatch.setenv(f"PSMDB_RECONCILER_{name.upper()}", str(value))


class LambdaStandIn:
    def __init__(self, world, aws, monkeypatch):
        self.bus = world.name
        self._world, self._monkeypatch = world, monkeypatch
        self._sqs, self.events = aws.client("sqs"), aws.client("events")
        self.events.create_event_bus(Name=self.bus)
        resources = SERVERLESS["resources"]["Resources"]
        queues = {
            f"{name}.Arn": self._sqs.create_queue(QueueName=f"{self.bus}-{name}")["QueueUrl"]
            for name, resource in resources.items()
            if resource["Type"] == "AWS::SQS::Queue"
        }
        for name, resource in resources.items():
            if resource["Type"] == "AWS::Events::Rule":
                rule = resource["Properties"]
                bus = {"EventBusName": self.bus if "EventBusName" in rule else "default"}
                self.events.put_rule(Name=name, EventPattern=json.dumps(rule["EventPattern"]), **bus)
                targets = [{"Id": target["Id"], "Arn": self._arn(queues[target["Arn"]])} for target in rule["Targets"]]
                self.events.put_targets(Rule=name, Targets=targets, **bus)
        self._queues = {
            name: queues[SERVERLESS["functions"][name]["events"][0]["sqs"]["arn"]] for name in FUNCTION_NAMES
        }

    def _arn(self, url):
        return self._sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]

    def _as_access_entry(self, function):
        """A kubeconfig with the group that serverless.yml gives the function's IAM role, and no other."""
        role = SERVERLESS["functions"][function]["role"]
        entries = (r["Properties"] for r in SERVERLESS["resources"]["Resources"].values() if "AccessEntry" in r["Type"])
        (group,) = next(entry for entry in entries if entry["PrincipalArn"] == f"{role}.Arn")["KubernetesGroups"]
        return self._world.plane.group_kubeconfig(group.replace("${param:groupPrefix}", "psmdb-reconciler"))

    def invoke(self, function, event):
        settings = {"kubeconfig": self._as_access_entry(function), "namespace": self._world.name}
        cold_start(self._monkeypatch, sink=f"eventbridge://{self.bus}", **settings)
        return getattr(aws_lambda, SERVERLESS["functions"][function]["handler"].rpartition(".")[2])(event, None)

    def poll(self):
        for function, url in self._queues.items():
            messages = self._sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", [])
            if messages:
                records = [{"messageId": message["MessageId"], "body": message["Body"]} for message in messages]
                assert self.invoke(function, {"Records": records}) == {"batchItemFailures": []}
                for message in messages:
                    self._sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])

    def purge(self):
        for url in self._queues.values():
            self._sqs.purge_queue(QueueUrl=url)
