"""The layers of `torch.nn`, by the operation that each applies; and torch's number types."""

CASTS = {"float": "float32", "double": "float64", "half": "float16", "bfloat16": "bfloat16"}
FLOATS = CASTS | {name: name for name in CASTS.values()}
INTEGERS = {
    "long",
    "int",
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "LongTensor",
    "IntTensor",
}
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
    **{name: name.lower() for name in ("ReLU", "ReLU6", "GELU", "SiLU", "ELU", "SELU", "Mish")},
    **{name: name.lower() for name in ("Tanh", "Sigmoid", "Softmax", "Softplus", "Hardtanh")},
    **{name: name.lower() for name in ("Dropout", "Dropout2d", "Flatten", "Unflatten", "Identity")},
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
