"""What torch's operations keep for backward. The tests hold these tables against torch itself.

An operation that is in no table has an unknown result.
"""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SAVES_RESULT = _names(
    "exp expm1 tanh sigmoid relu softmax log_softmax sqrt rsqrt reciprocal tan logsumexp"
)
SAVES_INPUT = _names(
    """abs log log1p log2 log10 sin cos sinh cosh asin acos atan asinh acosh atanh erf square pow
    clamp clip clamp_min clamp_max gelu silu mish softplus leaky_relu elu selu logsigmoid hardtanh
    relu6 norm std var prod cumprod mse_loss smooth_l1_loss huber_loss"""
)
# Each operand is kept for the gradient of the others.
PRODUCTS = _names("mul matmul mm bmm mv dot outer linear conv1d conv2d conv3d")
# These keep something, though not surely an operand itself.
SAVES_OTHER = _names(
    """div einsum where masked_fill gather index_select scatter scatter_add index_add maximum
    minimum amax amin max min median topk sort atan2 cross cdist
    normalize cosine_similarity pairwise_distance layer_norm batch_norm group_norm instance_norm
    embedding max_pool1d max_pool2d max_pool3d avg_pool1d avg_pool2d adaptive_max_pool2d
    conv_transpose1d conv_transpose2d conv_transpose3d scaled_dot_product_attention prelu glu
    cross_entropy nll_loss l1_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits
    poisson_nll_loss gaussian_nll_loss triplet_margin_loss margin_ranking_loss
    cosine_embedding_loss ctc_loss gumbel_softmax grid_sample cholesky cholesky_solve inverse inv
    solve det logdet eigvalsh matrix_exp vector_norm matrix_norm nan_to_num logaddexp rnn"""
)
# These keep nothing, or only for some of their operands.
MAY_SAVE_NOTHING = _names(
    """add sub neg sum mean cat concat concatenate stack hstack vstack clone repeat tile flip roll
    cumsum diff tril triu diag diag_embed trace pad interpolate adaptive_avg_pool1d
    adaptive_avg_pool2d pixel_shuffle repeat_interleave dropout dropout2d copy fill zero
    reshape flatten contiguous reshape_as lerp addmm addcmul addcdiv"""
)
VIEWS = _names(
    """view view_as t T mT transpose permute squeeze unsqueeze expand expand_as narrow select
    diagonal unflatten movedim"""
)
SIBLING_VIEWS = _names("chunk split unbind")
# No gradient passes these. The first kind gives integers or booleans; the second, zero slopes.
DISCRETE = _names(
    """argmax argmin argsort long int bool byte short eq ne lt le gt ge isnan isinf isfinite any all
    nonzero multinomial one_hot bincount bucketize searchsorted logical_and logical_or logical_not
    count_nonzero"""
)
FLAT = _names("round floor ceil sign trunc")
DIFFERENTIABLE = SAVES_RESULT | SAVES_INPUT | PRODUCTS | SAVES_OTHER | MAY_SAVE_NOTHING | FLAT

# The result has at least as many elements as each operand.
ELEMENTWISE = _names(
    """add sub mul div neg pow square abs exp log sqrt tanh sigmoid relu sin cos clamp clone softmax
    log_softmax where masked_fill squeeze unsqueeze t T"""
)
RESHAPES = _names("view reshape flatten")
# Only the first operand gives values; the others give a shape or positions.
FIRST_ONLY = _names("view_as expand_as reshape_as gather index_select") | VIEWS | {"reshape"}
WITH_INDICES = _names("max min median topk sort")
LOSSES = frozenset(name for name in DIFFERENTIABLE if name.endswith(("_loss", "entropy"))) | {
    "binary_cross_entropy_with_logits",
    "kl_div",
}

RANDOM_FACTORIES = _names("rand randn randint randperm normal rand_like randn_like randint_like")
FACTORIES = RANDOM_FACTORIES | _names(
    """zeros ones empty full eye arange linspace logspace zeros_like ones_like empty_like full_like
    new_zeros new_ones new_empty new_full hann_window"""
)
# These copy numbers out of their argument, and drop its history.
CONSTRUCTORS = _names("tensor Tensor FloatTensor DoubleTensor LongTensor from_numpy new_tensor")
FILLS = _names("normal uniform bernoulli random exponential index_fill index_copy masked_scatter")
MEASURES = _names(
    """size dim numel nelement ndim shape device dtype is_cuda is_leaf grad_fn element_size stride
    data_ptr is_floating_point is_contiguous"""
)

CASTS = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
FLOATS = CASTS | {name: name for name in CASTS.values()}
INTEGERS = _names("long int bool int8 int16 int32 int64 uint8 LongTensor IntTensor")

# The layers of `torch.nn`, by the operation that each applies.
LAYERS_WITH_WEIGHTS = {
    "Linear": "linear",
    "Embedding": "embedding",
    "LayerNorm": "layer_norm",
    "GroupNorm": "group_norm",
    "PReLU": "prelu",
    **{f"Conv{n}d": f"conv{n}d" for n in (1, 2, 3)},
    **{f"ConvTranspose{n}d": f"conv_transpose{n}d" for n in (1, 2, 3)},
    **{f"BatchNorm{n}d": "batch_norm" for n in (1, 2, 3)},
    **dict.fromkeys(["RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"], "rnn"),
    **dict.fromkeys(
        ["MultiheadAttention", "TransformerEncoderLayer", "TransformerDecoderLayer"],
        "scaled_dot_product_attention",
    ),
}
PLAIN_LAYERS = {
    **{
        name: name.lower()
        for name in _names(
            """ReLU ReLU6 Tanh Sigmoid Softmax GELU SiLU Mish Softplus ELU SELU Hardtanh Dropout
            Dropout2d Flatten Unflatten Identity"""
        )
    },
    **{f"MaxPool{n}d": f"max_pool{n}d" for n in (1, 2, 3)},
    **{f"AvgPool{n}d": f"avg_pool{n}d" for n in (1, 2)},
    **{f"AdaptiveAvgPool{n}d": f"adaptive_avg_pool{n}d" for n in (1, 2)},
    "LeakyReLU": "leaky_relu",
    "LogSoftmax": "log_softmax",
    "Upsample": "interpolate",
    "PixelShuffle": "pixel_shuffle",
    "MSELoss": "mse_loss",
    "L1Loss": "l1_loss",
    "SmoothL1Loss": "smooth_l1_loss",
    "HuberLoss": "huber_loss",
    "CrossEntropyLoss": "cross_entropy",
    "NLLLoss": "nll_loss",
    "KLDivLoss": "kl_div",
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "TripletMarginLoss": "triplet_margin_loss",
}
# Where `inplace` stands among a layer's arguments. In its function, the tensor comes first.
INPLACE_POSITION = {
    **dict.fromkeys(["relu", "relu6", "silu", "mish", "selu"], 0),
    **dict.fromkeys(["leaky_relu", "elu", "dropout", "dropout2d"], 1),
}
