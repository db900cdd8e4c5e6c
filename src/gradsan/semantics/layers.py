"""The layers of `torch.nn`, by the operation that each applies; and torch's number types."""

CASTS = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
FLOATS = CASTS | {name: name for name in CASTS.values()}
INTEGERS = {
    *("long", "int", "short", "bool", "int8", "int16", "int32", "int64", "uint8"),
    *("LongTensor", "IntTensor", "ShortTensor", "ByteTensor", "BoolTensor"),
}
LAYERS_WITH_WEIGHTS = {
    "Linear": "linear",
    "Bilinear": "bilinear",
    "Embedding": "embedding",
    "EmbeddingBag": "embedding_bag",
    "LayerNorm": "layer_norm",
    "RMSNorm": "rms_norm",
    "GroupNorm": "group_norm",
    "SyncBatchNorm": "batch_norm",
    "PReLU": "prelu",
    **{f"Conv{n}d": f"conv{n}d" for n in (1, 2, 3)},
    **{f"ConvTranspose{n}d": f"conv_transpose{n}d" for n in (1, 2, 3)},
    **{f"BatchNorm{n}d": "batch_norm" for n in (1, 2, 3)},
    **{f"InstanceNorm{n}d": "instance_norm" for n in (1, 2, 3)},
    **dict.fromkeys(["RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"], "rnn"),
    "MultiheadAttention": "scaled_dot_product_attention",
    **{
        f"Transformer{part}{kind}": "scaled_dot_product_attention"
        for part in ("Encoder", "Decoder")
        for kind in ("", "Layer")
    },
}
WITHOUT_BIAS = {"embedding", "embedding_bag", "prelu", "rms_norm"}
# Where the switches of a layer's weights stand among its arguments.
BIAS_POSITION = {"linear": 2, "bilinear": 3, **{f"conv{n}d": 7 for n in (1, 2, 3)}}
AFFINE_POSITION = {
    **dict.fromkeys(["layer_norm", "rms_norm"], 2),
    **dict.fromkeys(["batch_norm", "instance_norm", "group_norm"], 3),
}
_NAMED_AS_THEIR_FUNCTIONS = """
    ReLU ReLU6 GELU SiLU ELU SELU CELU Mish GLU Tanh Sigmoid LogSigmoid Softmax Softplus Softsign
    Hardtanh Hardswish Hardsigmoid Dropout Dropout1d Dropout2d Dropout3d Flatten Unflatten Fold
    Unfold Identity
"""
PLAIN_LAYERS = {
    **{name: name.lower() for name in _NAMED_AS_THEIR_FUNCTIONS.split()},
    **{
        f"{adaptive}{kind}Pool{n}d": f"{'adaptive_' * bool(adaptive)}{kind.lower()}_pool{n}d"
        for adaptive in ("", "Adaptive")
        for kind in ("Max", "Avg")
        for n in (1, 2, 3)
    },
    **{
        f"{kind}Pad{n}d": "pad"
        for kind in ("Zero", "Constant", "Reflection", "Replication")
        for n in (1, 2)
    },
    "ReplicationPad3d": "pad",
    "LeakyReLU": "leaky_relu",
    "LogSoftmax": "log_softmax",
    "LocalResponseNorm": "local_response_norm",
    **dict.fromkeys(["Upsample", "UpsamplingNearest2d", "UpsamplingBilinear2d"], "interpolate"),
    "PixelShuffle": "pixel_shuffle",
    "PixelUnshuffle": "pixel_unshuffle",
    "CosineSimilarity": "cosine_similarity",
    "PairwiseDistance": "pairwise_distance",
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
    "MarginRankingLoss": "margin_ranking_loss",
    "MultiMarginLoss": "multi_margin_loss",
    "SoftMarginLoss": "soft_margin_loss",
    "MultiLabelSoftMarginLoss": "multilabel_soft_margin_loss",
    "HingeEmbeddingLoss": "hinge_embedding_loss",
    "CosineEmbeddingLoss": "cosine_embedding_loss",
    "PoissonNLLLoss": "poisson_nll_loss",
    "GaussianNLLLoss": "gaussian_nll_loss",
    "CTCLoss": "ctc_loss",
}
# Where `inplace` stands among a layer's arguments. In its function, the tensor comes first.
INPLACE_POSITION = {
    **dict.fromkeys(["relu", "relu6", "silu", "mish", "selu", "hardswish", "hardsigmoid"], 0),
    **dict.fromkeys(["leaky_relu", "elu", "celu", "dropout"], 1),
    **{f"dropout{n}d": 1 for n in (1, 2, 3)},
    **dict.fromkeys(["hardtanh", "threshold"], 2),
}
