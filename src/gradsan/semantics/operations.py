"""The one table of what torch's operations do. The tests hold it against torch itself.

Each operation stands in one row, after its traits, under the name that `plain` gives it. The sets
at the end say what the traits mean. Of an operation that is in no row, nothing is known.
"""

import re
from functools import lru_cache

_TABLE = """
saves-result: exp2 tan
saves-result and-input: logsumexp
saves-result exponential: expm1
saves-result exponential tame elementwise: exp
saves-result tame elementwise saturate: relu sigmoid tanh
saves-result pole-at-0: reciprocal rsqrt
saves-result pole-at-0 elementwise: sqrt
saves-result elementwise: log_softmax softmax
saves-input: acosh asinh atan digamma erf erfc erfinv hardswish lgamma log1p logit logsigmoid mish
    softplus var
saves-input and-result: cumprod norm prod std
saves-input in-place-result: celu elu selu
saves-input exponential: cosh sinh
saves-input saturate: clamp_max clamp_min hardshrink hardsigmoid hardtanh relu6 softshrink threshold
saves-input elementwise saturate: clamp
saves-input and-second loss: huber_loss smooth_l1_loss
saves-input and-second loss tame: mse_loss
saves-input tame: gelu silu
saves-input in-place-result tame: leaky_relu
saves-input pole-at-0: log10 log2
saves-input pole-at-0 elementwise: log
saves-input pole-at-1: acos asin atanh
saves-input elementwise: abs cos pow sin square
product scale tame elementwise: mul
product tame: bmm dot linear matmul mm mv outer
product and-input tame: conv1d conv2d conv3d
saves-other: adaptive_max_pool3d avg_pool3d bilinear cholesky_solve cosine_similarity cross det dist
    eigvalsh einsum embedding_bag gumbel_softmax hypot inner kron local_response_norm logaddexp
    logdet matrix_exp matrix_norm nanmean pairwise_distance pdist pinv quantile rms_norm rnn
    scaled_dot_product_attention scatter_reduce softsign solve svdvals take take_along_dim
    tanhshrink tensordot
saves-other and-result: cholesky inv inverse softmin
saves-other and-input: adaptive_max_pool1d adaptive_max_pool2d avg_pool1d avg_pool2d glu max_pool1d
    max_pool2d max_pool3d normalize prelu
saves-other and-input packing: group_norm instance_norm
saves-other and-input and-result: amax amin logcumsumexp vector_norm
saves-other and-input and-second: atan2 conv_transpose1d conv_transpose2d conv_transpose3d
    grid_sample maximum minimum xlogy
saves-other and-result packing: cdist
saves-other and-second: index_add scatter scatter_add
saves-other and-second scatter: index_copy index_fill masked_scatter
saves-other scale elementwise: div
saves-other lookup: index_select
saves-other and-input lookup: gather
saves-other and-input lookup tame: embedding
saves-other mask: index_put masked_select nansum
saves-other and-input mask: nan_to_num
saves-other and-input mask elementwise: where
saves-other and-second mask elementwise: masked_fill
saves-other loss: cosine_embedding_loss ctc_loss gaussian_nll_loss hinge_embedding_loss kl_div
    l1_loss margin_ranking_loss multi_margin_loss multilabel_margin_loss multilabel_soft_margin_loss
    poisson_nll_loss soft_margin_loss triplet_margin_loss triplet_margin_with_distance_loss
saves-other and-input and-second loss: binary_cross_entropy binary_cross_entropy_with_logits
saves-other and-second packing loss: cross_entropy
saves-other and-input and-second packing loss tame: nll_loss
saves-other and-input tame: batch_norm layer_norm
saves-other indices: cummax cummin kthvalue max median min sort topk
may-save: adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d affine_grid cumsum
    diag diag_embed diff dropout dropout1d dropout2d dropout3d fft fft2 fftshift flip fliplr flipud
    fold ifft ifft2 ifftshift interpolate irfft irfft2 lerp pad pixel_shuffle pixel_unshuffle
    ravel repeat repeat_interleave rfft rfft2 roll stft tile trace tril triu unfold
may-save sum update accumulate elementwise: add
may-save sum update elementwise: sub
may-save update: addcdiv addcmul
may-save scale elementwise: neg
may-save move: contiguous hstack mean stack sum vstack
may-save move accumulate: cat
may-save move elementwise: clone
may-save move reshape: flatten reshape
may-save move template: reshape_as
may-save tame: addmm
may-save fill: copy
may-save fill clear: fill zero
flat: ceil floor round sign trunc
discrete: all any argmax argmin argsort bincount bitwise_and bitwise_not bitwise_or bool bucketize
    byte count_nonzero eq ge gt int isclose isfinite isin isinf isnan le logical_and logical_not
    logical_or logical_xor long lt multinomial ne nonzero one_hot searchsorted short
detach: data detach
escape: item numpy tolist
constructor: BoolTensor ByteTensor DoubleTensor FloatTensor from_numpy IntTensor LongTensor Tensor
constructor copy: new_tensor tensor
copy: as_tensor asarray deepcopy
move: alias
move accumulate: setitem
move view: broadcast_to diagonal expand moveaxis movedim mT narrow permute select swapaxes swapdims
    transpose unflatten
move view elementwise: squeeze t T unsqueeze
move view reshape: view
move view template: expand_as view_as
move siblings: chunk split unbind
lookup mask tame: index
convert: bfloat16 cpu cuda double float half type xpu
convert template: to type_as
factory: arange empty eye full hann_window linspace logspace ones zeros
factory like: empty_like full_like new_empty new_full new_ones new_zeros ones_like zeros_like
factory like random: rand_like randint_like randn_like
factory random: rand randint randn randperm
factory random fill: normal
random fill: bernoulli exponential random uniform
fill: fill_diagonal
measure: data_ptr device dim dtype element_size get_device grad_fn has_names is_complex
    is_contiguous is_cuda is_floating_point is_inference is_leaf is_same_size ndim ndimension
    nelement numel shape size storage_offset stride
hook: register_hook register_post_accumulate_grad_hook retain_grad
switch: inference_mode no_grad set_grad_enabled
"""
ROWS = [[part.split() for part in row.split(":")] for row in re.split(r"\n(?=\S)", _TABLE.strip())]

# Other names for the same call.
_ALIASES = """
    multiply=mul divide=div true_divide=div arccos=acos arcsin=asin sgn=sign clip=clamp concat=cat
    concatenate=cat subtract=sub negative=neg absolute=abs arctan=atan arctanh=atanh expit=sigmoid
    greater=gt greater_equal=ge less=lt less_equal=le not_equal=ne
"""
# And the names under which a running program shows an operation: operators, and autograd's nodes.
_SPELLINGS = """
    rsub=sub __rsub__=sub kaiming_uniform=uniform _foreach_zero=zero slice=narrow
    __getitem__=index __setitem__=setitem copy_slices=setitem __float__=item __int__=item
    __array__=numpy __deepcopy__=deepcopy unsafe_view=view reshape_alias=reshape unsafe_split=split
    convolution=conv2d native_layer_norm=layer_norm native_batch_norm=batch_norm
"""
ALIASES = dict(pair.split("=") for pair in _ALIASES.split())
_SYNONYMS = ALIASES | dict(pair.split("=") for pair in _SPELLINGS.split())


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """The table's name for an operation, in any of its spellings, in place or not."""
    name = name if name.endswith("__") else name.removesuffix("_")
    return _SYNONYMS.get(name, name)


def _having(trait: str) -> frozenset[str]:
    return frozenset(name for traits, names in ROWS if trait in traits for name in names)


# What it keeps for backward.
SAVES_RESULT = _having("saves-result")
SAVES_INPUT = _having("saves-input")
PRODUCTS = _having("product")  # Each operand is kept for the gradient of the others.
SAVES_OTHER = _having("saves-other")  # Something, though not surely an operand itself.
MAY_SAVE_NOTHING = _having("may-save")  # Nothing, or only for some of its operands.
ALSO_SAVES_RESULT = _having("and-result")  # Surely among what it keeps.
ALSO_SAVES_INPUT = _having("and-input")
ALSO_SAVES_SECOND = _having("and-second")  # Its second tensor, for the gradient of the first.
IN_PLACE_SAVES_RESULT = _having("in-place-result")
PACKING = _having("packing")  # Of an operand that is not contiguous, it may keep a copy.

# How it ends a gradient.
FLAT = _having("flat")  # Its slope is zero.
SATURATES = _having("saturate")  # Its slope is zero beyond some value, or rounds to that.
DISCRETE = _having("discrete")  # It gives integers or booleans.
DETACHES = _having("detach")  # The same memory, without the history.
ESCAPES = _having("escape")  # The values leave torch.
CONSTRUCTORS = _having("constructor")  # It copies numbers out of its argument.
COPIES = _having("copy")  # Given a tensor, it may return a copy with no history.

# What it computes.
SUMS = _having("sum")
UPDATES = _having("update")  # It can add a step to a weight.
SCALINGS = _having("scale")
MOVES = _having("move")  # It only moves, repeats or adds up the elements.
ACCUMULATIONS = _having("accumulate")  # It can gather the results of a loop.
LOOKUPS = _having("lookup")  # It takes values from given positions.
MASKS = _having("mask")  # It chooses by the data, so it can hide a NaN.
LOSSES = _having("loss")
TAME = _having("tame")  # Its gradient is finite if its inputs are.
EXPONENTIALS = _having("exponential")  # An argument of 100 overflows float32.
POLES_AT_ZERO = _having("pole-at-0")  # Its slope is infinite there.
POLES_AT_ONE = _having("pole-at-1")  # And at -1.

# What its result is.
VIEWS = _having("view")
SIBLING_VIEWS = _having("siblings")  # Several views, none of which may be written to.
ELEMENTWISE = _having("elementwise")  # No fewer elements than any operand.
RESHAPES = _having("reshape")
WITH_INDICES = _having("indices")  # It may give positions beside its values.
CONVERSIONS = _having("convert")  # It may return the tensor itself.
TEMPLATED = _having("template")  # Its second tensor gives only a shape or a type.
FACTORIES = _having("factory")
LIKES = _having("like")  # Its tensor gives only a shape or a type.
RANDOM = _having("random")
FILLS = _having("fill")  # It exists to write in place.
SCATTERS = _having("scatter")  # It replaces some of the elements.
CLEARS = _having("clear")

# Calls that compute nothing.
MEASURES = _having("measure")  # It reads no values.
HOOKS = _having("hook")  # It lets the program see a gradient.
SWITCHES = _having("switch")  # It can turn autograd off.

HOLDING = SAVES_RESULT | SAVES_INPUT | PRODUCTS | SAVES_OTHER  # Backward runs it only once.
DIFFERENTIABLE = HOLDING | MAY_SAVE_NOTHING | FLAT
