"""What the crashes and the silent forms of this rule share."""

IN_PLACE = "update it in place under `torch.no_grad()`: `{0} -= ...`, then `{0}.grad = None`"
MAKE_LAST = "make it a leaf last: convert, scale or reshape first, and only then ask for gradients"
