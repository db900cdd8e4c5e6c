"""The classifiers of torchvision: a body whose layers we do not know, then a linear head."""

from gradsan.static.flow import autograd, modules
from gradsan.static.flow.machine import Machine
from gradsan.static.flow.values import Arguments, Const, Instance, Value, literal, tensors_in

LAYER = "torchvision"
HOMES = {"torchvision.models", "torchvision.models.resnet"}
_BODY, _HEAD = "#body", "#head"
_HEADS = dict.fromkeys(["resnet", "resnext", "wide_resnet", "regnet", "shufflenet"], "fc")
_HEADS["densenet"] = "classifier"


def make(m: Machine, name: str) -> Instance | None:
    """`torchvision.models.name(...)`."""
    head_name = next((head for family, head in _HEADS.items() if name.startswith(family)), None)
    if head_name is None:
        return None
    # Of the body we know that it has weights and batch norms.
    model, body, head = (
        modules.initialise(m, m.instance("module"), layer, Arguments([]))
        for layer in (LAYER, "BatchNorm2d", "Linear")
    )
    model.foreign = body.foreign = True
    model.slots |= {_BODY: body, _HEAD: Const(head_name), head_name: head}
    m.doubt([body, head])
    return model


def is_in_body(model: Instance, name: str) -> bool:
    """Whether assigning this attribute may replace a part that we do not follow."""
    return model.layer == LAYER and name != literal(model.slots[_HEAD])


def forward(m: Machine, model: Instance, arguments: Arguments) -> Value:
    given = tensors_in([*arguments.values(), *modules.parameters(model.slots[_BODY])])
    features = autograd.operate(m, "other", given, "tensor")
    features.node.holds = bool(features.node.grad)
    return m.call(m.attribute(model, literal(model.slots[_HEAD])), Arguments([features]))
