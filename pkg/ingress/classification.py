"""Which Ingresses are ours, and which group each belongs to."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

from pkg.annotations import alb, own
from pkg.annotations.declaration import Annotation, Reader
from pkg.k8s.core import NAMESPACE
from pkg.k8s.ingress import (
    GROUP_FINALIZER_PREFIX,
    INGRESS,
    INGRESS_CLASS,
    INGRESS_CLASS_PARAMS,
    Ingress,
    IngressClass,
    IngressClassParams,
)
from pkg.model.problems import ConfigError, Obstacle, Problem, Problems, Undetermined
from pkg.model.settings import Settings
from pkg.model.stack import StackId
from pkg.runtime.view import View, require_readable

PREFIX = "ingress.k8s.aws"
CONTROLLER = "ingress.k8s.aws/alb"
CLASS_FIELD = "spec.ingressClassName"
_OWN_FINALIZER = "ingress.k8s.aws/resources"


def is_shared(stack_id: StackId) -> bool:
    """Whether the stack is a named group's. A lone Ingress's is called NAMESPACE/NAME."""
    return "/" not in stack_id.name


def finalizer_of(stack_id: StackId) -> str:
    return GROUP_FINALIZER_PREFIX + stack_id.name if is_shared(stack_id) else _OWN_FINALIZER


def joined_stacks(ingress: Ingress) -> set[StackId]:
    """Returns the stacks whose finalizer the Ingress has."""
    stacks = set()
    for finalizer in ingress.metadata.finalizers:
        if finalizer == _OWN_FINALIZER:
            stacks.add(StackId(PREFIX, ingress.key))
        elif finalizer.startswith(GROUP_FINALIZER_PREFIX):
            stacks.add(StackId(PREFIX, finalizer.removeprefix(GROUP_FINALIZER_PREFIX)))
    return stacks


class OutsideBalancer(NamedTuple):
    """Somebody else's ALB, and the priorities that a class's rules may have on it."""

    arn: str
    priorities: range


@dataclass(frozen=True)
class Classification:
    """Where an Ingress belongs. With a fault we cannot tell, and so it stays where it is."""

    ours: bool = False
    stack: StackId | None = None
    params: IngressClassParams | None = None
    fault: Problem | None = None
    outside: OutsideBalancer | None = None
    ingress_class: IngressClass | None = None


def switched_off_uses(ingress: Ingress, classification: Classification, settings: Settings) -> dict[str, Problem]:
    """Returns a problem for each annotation in effect that a `--disable-ingress-*-annotation` flag forbids."""
    remedies = {}
    if settings.disable_ingress_class_annotation:
        remedies[alb.CLASS_KEY] = f"Use {CLASS_FIELD}"
    if settings.disable_ingress_group_name_annotation and not (
        classification.params and classification.params.spec.group
    ):
        remedies[alb.GROUP_NAME.key()] = "Use a class"
    return {
        key: Problem(ingress.ref, f"annotation {key}", "new uses of it are switched off in this cluster", remedy)
        for key, remedy in remedies.items()
        if classification.ours and key in ingress.metadata.annotations
    }


def newly_switched_off_uses(
    ingress: Ingress, old: Ingress | None, view: View, settings: Settings
) -> dict[str, Problem]:
    """Returns the forbidden uses that an edit adds.

    An annotation that had no effect before the edit is new too: the Ingress may have had another class.
    """
    before = switched_off_uses(old, classify(old, view, settings), settings) if old else {}
    old_values = old.metadata.annotations if old else {}
    # As with upstream, a new annotation is refused even where the class overrides it.
    every_use = switched_off_uses(ingress, Classification(classify(ingress, view, settings).ours), settings)
    in_effect = switched_off_uses(ingress, classify(ingress, view, settings), settings)
    return {
        key: problem
        for key, problem in every_use.items()
        if ingress.metadata.annotations[key] != old_values.get(key) or (key in in_effect and key not in before)
    }


def classify(ingress: Ingress, view: View, settings: Settings) -> Classification:
    """Works out whether the Ingress is ours, and which stack it asks for."""
    ours = False
    params = ingress_class = None
    try:
        if (annotated := ingress.metadata.annotations.get(alb.CLASS_KEY)) is not None:
            ours = annotated in (settings.ingress_class, settings.ingress_class or "alb")
        elif ingress_class := class_of(ingress, view):
            ours = ingress_class.spec.controller == CONTROLLER
            params = class_parameters(ingress, ingress_class, view) if ours else None
        elif not settings.ingress_class:  # with an empty --ingress-class, those that have no class are ours
            ours = True
        elif joined_stacks(ingress):
            raise ConfigError("it names no class, and there is no default", "Name a class, or delete the Ingress")
        require_readable(ingress)
    except Obstacle as fault:
        field = "spec" if isinstance(fault, Undetermined) else CLASS_FIELD
        return Classification(ours, fault=Problem(ingress.ref, field, fault.wrong, fault.remedy))
    if not ours:
        return Classification()
    problems = Problems()
    if ingress_class and (outside := _outside_balancer(Reader(ingress, problems, [ingress_class]))):
        return Classification(
            ours=True, stack=_outside_stack(ingress_class), params=params, outside=outside, ingress_class=ingress_class
        )
    if params and params.spec.group:
        name: str | None = params.spec.group.name
        try:
            alb.GROUP_NAME.syntax.parse(params.spec.group.name)
        except ValueError:
            remedy = f"Give {alb.GROUP_NAME.syntax.accepts}"
            problems.error(ingress.ref, f"spec.group.name of {params.ref}", f"{name!r} is not valid", remedy)
    else:
        name = Reader(ingress, problems).get(alb.GROUP_NAME)
    if problems.blocking:
        return Classification(ours=True, params=params, fault=next(iter(problems)))
    return Classification(
        ours=True, stack=StackId(PREFIX, name or ingress.key), params=params, ingress_class=ingress_class
    )


def _outside_balancer(reader: Reader) -> OutsideBalancer | None:
    """Returns the load balancer that a class names, if it does. `reader` looks at the class alone."""
    both: list[Annotation[Any]] = [own.LOAD_BALANCER, own.RULE_PRIORITIES]
    for given, needed in itertools.permutations(both):
        if reader.has(given) and not reader.has(needed):
            reader.error(given, f"it needs the annotation {needed.key()}", "Add that")
    arn, priorities = reader.get(own.LOAD_BALANCER), reader.get(own.RULE_PRIORITIES)
    return OutsideBalancer(arn, priorities) if arn and priorities else None


def _outside_stack(ingress_class: IngressClass) -> StackId | None:
    arn = Reader(ingress_class, Problems()).get(own.LOAD_BALANCER)
    return StackId.on_outside_balancer(PREFIX, arn.split("/")[2], ingress_class.name) if arn else None


def class_of(ingress: Ingress, view: View) -> IngressClass | None:
    if name := ingress.spec.ingress_class_name:
        if ingress_class := view.get(INGRESS_CLASS, name):
            return ingress_class
        raise ConfigError(f"there is no IngressClass {name}", "Create it, or name another")
    defaults = [ingress_class for ingress_class in view.all(INGRESS_CLASS, partial=True) if ingress_class.is_default]
    require_readable(*defaults)
    if len(defaults) > 1:
        raise ConfigError(
            f"{' and '.join(ingress_class.name for ingress_class in defaults)} are each the default class", "Name one"
        )
    return next(iter(defaults), None)


def class_parameters(ingress: Ingress, ingress_class: IngressClass, view: View) -> IngressClassParams | None:
    named = ingress_class.spec.parameters
    if named is None:
        return None
    if (named.api_group, named.kind) != ("elbv2.k8s.aws", IngressClassParams.KIND):
        raise ConfigError(
            f"the parameters of {ingress_class.ref} are a {named.kind}", "Name an IngressClassParams of elbv2.k8s.aws"
        )
    params = view.get(INGRESS_CLASS_PARAMS, named.name)
    if params is None:
        raise ConfigError(
            f"{ingress_class.ref} names the IngressClassParams {named.name}, which is missing", "Create it"
        )
    if selector := params.spec.namespace_selector:
        namespace = view.get(NAMESPACE, ingress.namespace)
        if not selector.matches(namespace.metadata.labels if namespace else {}):
            wrong = f"the namespaceSelector of {params.ref} does not admit {ingress.namespace}"
            raise ConfigError(wrong, "Label the namespace, or use another class")
    return params


def stacks_of(ingress: Ingress, classification: Classification) -> set[StackId]:
    """Returns the stacks that the Ingress has a part in, or asks for."""
    stacks = joined_stacks(ingress)
    if classification.stack and not ingress.deleting:
        return stacks | {classification.stack}
    if classification.ours and not stacks and not ingress.deleting:
        return {StackId(PREFIX, ingress.key)}  # only so that its fault is reported
    return stacks


def candidates(stack_id: StackId, view: View) -> list[Ingress]:
    """Returns every Ingress that may belong to the stack or have its finalizer."""
    if not is_shared(stack_id):
        ingress = view.get(INGRESS, stack_id.name, partial=True)
        return [ingress] if ingress else []
    ingresses = view.find(INGRESS, "group", stack_id.name, partial=True)
    for ingress_class in view.all(INGRESS_CLASS, partial=True):
        named = ingress_class.spec.parameters
        params = view.get(INGRESS_CLASS_PARAMS, named.name, partial=True) if named else None
        names_group = params and params.spec.group and params.spec.group.name == stack_id.name
        if names_group or (stack_id.outside_balancer and _outside_stack(ingress_class) == stack_id):
            ingresses += view.find(INGRESS, "class", ingress_class.name, partial=True)
            if ingress_class.is_default:
                ingresses += view.find(INGRESS, "class", "", partial=True)
    return list({ingress.key: ingress for ingress in ingresses}.values())
