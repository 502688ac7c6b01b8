"""What the chart renders for given values."""

import base64
import re

import pytest
import yaml

from controller.webhooks.table import WEBHOOKS

from .chart import NAME, Refused
from .files import CHART

USER_CERTIFICATE = {"caCert": "the CA", "cert": "the certificate", "key": "the key"}


@pytest.fixture(scope="module")
def default(chart):
    return chart.render()


@pytest.mark.parametrize("values", [{}, {"enableCertManager": True, "defaultTags": dict.fromkeys("abcdefgh", "x")}])
def test_renders_the_same_bytes_every_time(chart, values):
    assert chart.run("template", NAME, **values) == chart.run("template", NAME, **values)


def test_has_the_names_and_selector_of_upstreams_release(default):
    assert default.names == {
        ("Deployment", NAME),
        ("PodDisruptionBudget", NAME),
        ("ServiceAccount", NAME),
        ("ClusterRole", f"{NAME}-role"),
        ("ClusterRoleBinding", f"{NAME}-rolebinding"),
        ("Role", f"{NAME}-leader-election-role"),
        ("RoleBinding", f"{NAME}-leader-election-rolebinding"),
        ("Service", "aws-load-balancer-webhook-service"),
        ("MutatingWebhookConfiguration", "aws-load-balancer-webhook"),
        ("ValidatingWebhookConfiguration", "aws-load-balancer-webhook"),
        ("IngressClass", "alb"),
        ("IngressClassParams", "alb"),
    }
    selector = default.one("Deployment")["spec"]["selector"]
    assert selector == {"matchLabels": {"app.kubernetes.io/name": NAME, "app.kubernetes.io/instance": NAME}}


@pytest.mark.parametrize(
    ("values", "name", "service"),
    [
        ({}, f"edge-{NAME}", "aws-load-balancer-webhook-service"),
        ({"nameOverride": "lb"}, "edge-lb", "lb-webhook-service"),
        ({"fullnameOverride": "mine"}, "mine", "aws-load-balancer-webhook-service"),
    ],
)
def test_names_follow_the_release_and_the_overrides(chart, values, name, service):
    assert {("Deployment", name), ("Service", service)} <= chart.render(release="edge", **values).names


def test_values_become_flags(chart):
    rendered = chart.render(
        clusterName="{{ .Release.Namespace }}-cluster",
        enableShield=False,
        auditPeriod=0,
        defaultTags={"team": "a b", "cost": 7},
        externalManagedTags=["x", "y"],
        controllerConfig={"featureGates": {"EnableRGTAPI": True, "GlobalAcceleratorController": False}},
        metricsBindAddr="[::]:9090",
        webhookBindPort=10250,
        extraArgs=["--log-level=debug"],
    )
    assert set(rendered.container["args"]) >= {
        "--cluster-name=kube-system-cluster",
        "--enable-shield=false",
        "--audit-period=0",
        "--default-tags=cost=7,team=a b",
        "--external-managed-tags=x,y",
        "--feature-gates=EnableRGTAPI=true,GlobalAcceleratorController=false",
        "--metrics-bind-addr=[::]:9090",
        "--webhook-bind-port=10250",
        "--log-level=debug",
    }
    assert [port["containerPort"] for port in rendered.container["ports"]] == [10250, 9090]


def test_every_value_is_read_by_a_template():
    templates = "".join(path.read_text() for path in (CHART / "templates").iterdir())
    unread = [
        key for key in yaml.safe_load((CHART / "values.yaml").read_text()) if not re.search(rf'[."]{key}\b', templates)
    ]
    # What that one asks for always holds.
    assert unread == ["keepTLSSecret"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"clusterName": ""}, "clusterName"),
        ({"clustrName": "demo"}, "clustrName"),
        ({"serviceAccount": {"anotations": {}}}, "anotations"),
        ({"shadow": "false"}, "shadow"),
        ({"autoscaling": {"enabled": True}}, "autoscaling.enabled"),
        ({"certManagement": {"defaultPcaArn": "arn"}}, "defaultPcaArn"),
        ({"webhookTLS": {"cert": "alone"}}, "all of caCert, cert and key"),
        ({"webhookTLS": USER_CERTIFICATE, "enableCertManager": True}, "not both"),
    ],
)
def test_a_value_that_would_be_ignored_is_refused_by_name(chart, values, named):
    with pytest.raises(Refused, match=named):
        chart.render(**values)


def test_upstreams_defaults_for_what_we_lack_change_nothing(chart, default):
    idle = {"autoscaling": {"enabled": False, "maxReplicas": 5}, "certManagement": {}, "topologySpreadConstraints": {}}
    assert chart.render(**idle) == default


def test_values_reach_the_pod(chart):
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/lbc"}
    rendered = chart.render(
        image={"repository": "mine/lbc", "tag": "7"},
        serviceAccount={"name": "lbc", "annotations": role},
        env={"RETRIES": 3},
        envSecretName="keys",
        affinity={"nodeAffinity": {}},
        podLabels={"app.kubernetes.io/name": "other", "team": "edge"},
        podDisruptionBudget={"minAvailable": 1},
    )
    assert rendered.container["image"] == "mine/lbc:7"
    assert rendered.pod["serviceAccountName"] == "lbc"
    assert rendered.one("ServiceAccount")["metadata"]["annotations"] == role
    assert rendered.container["env"][0] == {"name": "RETRIES", "value": "3"}
    assert rendered.container["env"][1]["valueFrom"]["secretKeyRef"]["name"] == "keys"
    assert rendered.pod["affinity"] == {"nodeAffinity": {}}
    labels = rendered.one("Deployment")["spec"]["template"]["metadata"]["labels"]
    assert (labels["team"], labels["app.kubernetes.io/name"]) == ("edge", NAME)
    assert rendered.one("PodDisruptionBudget")["spec"].keys() == {"selector", "minAvailable"}


def test_a_single_replica_does_not_block_a_drain(chart):
    assert not chart.render(replicaCount=1).of("PodDisruptionBudget")


def test_the_class_names_its_parameters_only_when_there_are_some(chart, default):
    assert "parameters" not in default.one("IngressClass")["spec"]
    rendered = chart.render(ingressClass="public", ingressClassParams={"spec": {"scheme": "internet-facing"}})
    assert rendered.one("IngressClass")["spec"]["parameters"]["name"] == "public"
    assert rendered.one("IngressClassParams")["spec"] == {"scheme": "internet-facing"}


def test_the_service_monitor_finds_only_the_metrics_service(chart):
    rendered = chart.render(serviceMonitor={"enabled": True, "scrapeTimeout": "5s"})
    monitor = rendered.one("ServiceMonitor")["spec"]
    (excluded,) = monitor["selector"]["matchExpressions"]
    (service,) = (found for found in rendered.of("Service") if excluded["key"] not in found["metadata"]["labels"])
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"] == [
        {"port": service["spec"]["ports"][0]["name"], "interval": "1m", "scrapeTimeout": "5s"}
    ]


def test_the_controller_keeps_its_own_certificate_by_default(default):
    assert set(default.container["args"]) >= {
        "--webhook-cert-secret=aws-load-balancer-webhook-ca",
        "--webhook-service=aws-load-balancer-webhook-service",
        "--webhook-configuration=aws-load-balancer-webhook",
    }
    assert not any("caBundle" in hook["clientConfig"] for hook in default.webhooks.values())
    assert "volumes" not in default.pod
    assert default.container["securityContext"]["readOnlyRootFilesystem"]
    assert {grant for grant in default.grants if grant[1] == "secrets" or "webhook" in grant[1]} == {
        ("create", "secrets", None),
        ("get", "secrets", "aws-load-balancer-webhook-ca"),
        ("patch", "secrets", "aws-load-balancer-webhook-ca"),
        ("get", "mutatingwebhookconfigurations", "aws-load-balancer-webhook"),
        ("patch", "mutatingwebhookconfigurations", "aws-load-balancer-webhook"),
        ("get", "validatingwebhookconfigurations", "aws-load-balancer-webhook"),
        ("patch", "validatingwebhookconfigurations", "aws-load-balancer-webhook"),
    }


@pytest.mark.parametrize("values", [{"enableCertManager": True}, {"webhookTLS": USER_CERTIFICATE}])
def test_a_mounted_certificate_needs_no_flag_and_no_permission(chart, values):
    rendered = chart.render(**values)
    assert rendered.pod["volumes"] == [{"name": "cert", "secret": {"secretName": "aws-load-balancer-tls"}}]
    assert rendered.container["volumeMounts"][0]["mountPath"] == "/tmp/k8s-webhook-server/serving-certs"
    assert not [argument for argument in rendered.container["args"] if argument.startswith("--webhook")]
    assert not [grant for grant in rendered.grants if grant[1] == "secrets" or "webhook" in grant[1]]


def test_a_given_ca_is_in_every_webhook(chart):
    hooks = chart.render(webhookTLS=USER_CERTIFICATE).webhooks.values()
    assert {base64.b64decode(hook["clientConfig"]["caBundle"]) for hook in hooks} == {b"the CA"}


def test_cert_manager_gets_a_whole_chain_unless_an_issuer_is_named(chart):
    rendered = chart.render(enableCertManager=True)
    assert {("Issuer", found["spec"]["issuerRef"]["name"]) for found in rendered.of("Certificate")} <= rendered.names
    source = rendered.one("MutatingWebhookConfiguration")["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
    assert ("Certificate", source.removeprefix("kube-system/")) in rendered.names

    issuer = {"kind": "ClusterIssuer", "name": "company"}
    rendered = chart.render(enableCertManager=True, certManager={"issuerRef": issuer})
    assert [found["spec"]["issuerRef"] for found in rendered.of("Certificate", "Issuer")] == [issuer]


def test_webhook_paths_and_failure_policies(default):
    assert {
        name: (hook["clientConfig"]["service"]["path"], hook["failurePolicy"])
        for name, hook in default.webhooks.items()
    } == {
        "mpod": ("/mutate-v1-pod", "Ignore"),
        "mpod-default": ("/mutate-v1-pod", "Ignore"),
        "mpod-safe-termination": ("/mutate-v1-pod", "Ignore"),
        "mservice": ("/mutate-v1-service", "Fail"),
        "quicid": ("/mutate-v1-pod-server-id", "Fail"),
        "mtargetgroupbinding": ("/mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding", "Fail"),
        "vtargetgroupbinding": ("/validate-elbv2-k8s-aws-v1beta1-targetgroupbinding", "Fail"),
        "vingressclassparams": ("/validate-elbv2-k8s-aws-v1beta1-ingressclassparams", "Fail"),
        "vingress": ("/validate-networking-v1-ingress", "Ignore"),
    }


@pytest.mark.parametrize(
    ("values", "policy"),
    [
        ({"disableIngressClassAnnotation": True}, "Fail"),
        ({"disableIngressGroupNameAnnotation": True}, "Fail"),
        ({"extraArgs": ["--disable-ingress-group-name-annotation"]}, "Fail"),
        ({"disableIngressGroupNameAnnotation": False}, "Ignore"),
        ({"webhookConfig": {"ingressValdationFailurePolicy": "Fail"}}, "Fail"),
    ],
)
def test_the_ingress_webhook_fails_closed_when_it_guards_tenants(chart, values, policy):
    assert chart.render(**values).webhooks["vingress"]["failurePolicy"] == policy


def _selects(selector, labels):
    return all(
        (labels.get(expression["key"]) in expression["values"]) is (expression["operator"] == "In")
        for expression in selector["matchExpressions"]
    )


def test_which_pods_the_pod_webhook_sees(chart):
    gates, sleep = "elbv2.k8s.aws/pod-readiness-gate-inject", "lbc/safe-termination"
    system = {"kubernetes.io/metadata.name": "kube-system"}
    rendered = chart.render(podMutatorWebhookConfig={"failurePolicy": "Fail"})
    hooks = [hook for name, hook in rendered.webhooks.items() if name.startswith("mpod")]

    def policies(namespace_labels, pod_labels=None):
        return [
            hook["failurePolicy"]
            for hook in hooks
            if _selects(hook["namespaceSelector"], namespace_labels)
            and _selects(hook["objectSelector"], pod_labels or {})
        ]

    assert policies({}) == policies({sleep: "enabled"}) == policies({sleep: "disabled"}) == ["Ignore"]
    assert policies({gates: "enabled"}) == ["Fail"]
    assert policies({gates: "disabled"}) == []
    assert policies({gates: "disabled", sleep: "enabled"}) == ["Ignore"]
    for labels in ({}, {gates: "enabled"}, {gates: "disabled", sleep: "enabled"}):
        assert policies(labels | system) == []
        assert policies(labels, rendered.one("Deployment")["spec"]["template"]["metadata"]["labels"]) == []


def test_only_what_cannot_be_patched_is_updated(default):
    assert {resource for verb, resource, _ in default.grants if verb == "update"} == {"configmaps", "leases"}


def test_secrets_are_listed_only_on_request(chart, default):
    assert ("list", "secrets", None) not in default.grants
    assert ("list", "secrets", None) in chart.render(clusterSecretsPermissions={"allowAllSecrets": True}).grants


def test_a_shadow_only_reads_and_shares_no_name(chart):
    values = {"serviceAccount": {"name": NAME}, "fullnameOverride": "x" * 63, "enableCertManager": True}
    active, shadow = chart.render(**values), chart.render("--skip-crds", shadow=True, **values)
    assert {kind for kind, _ in shadow.names} == {"Deployment", "ServiceAccount", "ClusterRole", "ClusterRoleBinding"}
    assert not shadow.names & active.names
    assert shadow.one("Deployment")["spec"]["selector"] != active.one("Deployment")["spec"]["selector"]
    assert {verb for verb, _, _ in shadow.grants} == {"get", "list", "watch"}
    assert "--dry-run" in shadow.container["args"]
    assert "--dry-run" not in active.container["args"]


def test_the_crds_come_with_the_chart_and_are_never_pruned(chart, default):
    assert not default.of("CustomResourceDefinition")
    crds = chart.render("--include-crds").of("CustomResourceDefinition")
    assert len(crds) == 7
    for crd in crds:
        assert crd["metadata"]["annotations"] == {
            "helm.sh/resource-policy": "keep",
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        }


def test_the_values_of_optional_features_become_flags(chart):
    values = {"certManagement": {"defaultPCAARN": "arn"}, "globalAcceleratorMaxConcurrentReconciles": 2}
    assert set(chart.render(importTLSSecrets=True, **values).container["args"]) >= {
        "--default-pca-arn=arn",
        "--globalaccelerator-max-concurrent-reconciles=2",
        "--import-tls-secrets=true",
    }


def test_the_chart_registers_the_webhooks_that_the_code_declares(chart):
    gates = {"ALBTargetControlAgent": True, "GlobalAcceleratorController": True}
    rendered = chart.render(controllerConfig={"featureGates": gates})
    shipped = {
        (hook["clientConfig"]["service"]["path"], *hook["rules"][0]["resources"]) for hook in rendered.webhooks.values()
    }
    assert shipped == {(hook.path, hook.resource) for hook in WEBHOOKS}


@pytest.mark.parametrize("number", [42, 1000000, 20261229, 123456789012])
def test_a_number_in_a_values_file_keeps_its_digits(chart, number):
    container = chart.render(image={"tag": number}, env={"ACCOUNT": number}, maxTargetsPerTargetGroup=number).container
    assert container["image"] == f"lbc:{number}"
    assert container["env"] == [{"name": "ACCOUNT", "value": str(number)}]
    assert f"--max-targets-per-target-group={number}" in container["args"]


def test_a_number_in_an_aws_tag_is_written_as_upstreams_chart_writes_it(chart):
    """Otherwise a swap would retag every resource."""
    arguments = chart.render(defaultTags={"bare": 20261229, "quoted": "20261229"}).container["args"]
    assert "--default-tags=bare=2.0261229e+07,quoted=20261229" in arguments
