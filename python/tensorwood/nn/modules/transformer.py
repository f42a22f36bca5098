"""Attention, and the encoder that is built from it."""

import copy
import math
from collections.abc import Callable
from typing import Any

import tensorwood as tw
from tensorwood import Tensor

from .. import functional as F
from .. import init
from .container import ModuleList
from .dropout import Dropout
from .linear import Linear, new_parameter
from .module import Module
from .normalization import LayerNorm


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    """A mask to add to scores. True in a boolean one forbids attention."""
    if mask.is_floating_point():
        return mask.to(like.dtype)
    return tw.zeros_like(mask, dtype=like.dtype).masked_fill(mask, -math.inf)


class MultiheadAttention(Module):
    """Attention in `num_heads` learnt subspaces.

    Inputs are `(length, [batch,] features)`, or `(batch, length, features)` if `batch_first`.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: {embed_dim} features make no {num_heads} equal heads"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        is_packed = self.kdim == self.vdim == embed_dim
        for name, shape, is_wanted in [
            ("in_proj_weight", (3 * embed_dim, embed_dim), is_packed),
            ("q_proj_weight", (embed_dim, embed_dim), not is_packed),
            ("k_proj_weight", (embed_dim, self.kdim), not is_packed),
            ("v_proj_weight", (embed_dim, self.vdim), not is_packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
            ("bias_k", (1, 1, embed_dim), add_bias_kv),
            ("bias_v", (1, 1, embed_dim), add_bias_kv),
        ]:
            self.register_parameter(name, new_parameter(shape, device, dtype, is_wanted))
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("_weight"):
                init.xavier_uniform_(parameter)
            elif name.startswith("bias_"):
                init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is None:
            weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        elif query is key and key is value:
            return list(F.linear(query, packed, bias).chunk(3, -1))
        else:
            weights = list(packed.chunk(3))
        biases = [None, None, None] if bias is None else list(bias.chunk(3))
        return [F.linear(x, weights[i], biases[i]) for i, x in enumerate([query, key, value])]

    def _split_heads(self, x: Tensor) -> Tensor:
        """Gives `(batch, head, length, feature)`."""
        if x.dim() == 2:
            x = x.unsqueeze(0)
        elif not self.batch_first:
            x = x.transpose(0, 1)
        return x.unflatten(-1, [self.num_heads, self.head_dim]).transpose(1, 2)

    def _mask(
        self, q: Tensor, keys: int, pairs: Tensor | None, padding: Tensor | None
    ) -> Tensor | None:
        batch, heads, queries = q.size(0), q.size(1), q.size(2)
        mask: Tensor | None = None
        if pairs is not None:
            if list(pairs.shape) not in [[queries, keys], [batch * heads, queries, keys]]:
                raise ValueError(
                    f"MultiheadAttention: `attn_mask` has shape {list(pairs.shape)}, not "
                    f"{[queries, keys]} or {[batch * heads, queries, keys]}"
                )
            mask = _additive(pairs if pairs.dim() == 2 else pairs.unflatten(0, [batch, heads]), q)
        if padding is not None:
            if padding.size(-1) != keys or padding.numel() != batch * keys:
                raise ValueError(
                    f"MultiheadAttention: `key_padding_mask` has shape {list(padding.shape)}, "
                    f"not {[batch, keys]}"
                )
            ignored = _additive(padding, q).reshape(batch, 1, 1, keys)
            mask = ignored if mask is None else mask + ignored
        return mask

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The attended values, and the weights if they are needed, which is slower.

        Without `attn_mask`, `is_causal` lets each position see only those up to it.
        """
        if query.dim() not in (2, 3) or not query.dim() == key.dim() == value.dim():
            raise ValueError(
                "MultiheadAttention: query, key and value must all have 2 dimensions or all 3, not "
                f"shapes {list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
            )
        q, k, v = [self._split_heads(x) for x in self._project(query, key, value)]
        keys = k.size(2)
        if is_causal and attn_mask is None:
            attn_mask = tw.ones(q.size(2), keys, dtype=tw.bool).triu(1)
        mask = self._mask(q, keys, attn_mask, key_padding_mask)
        if self.bias_k is not None and self.bias_v is not None:
            k = tw.cat([k, self._split_heads(self.bias_k).expand(k.size(0), -1, -1, -1)], 2)
            v = tw.cat([v, self._split_heads(self.bias_v).expand(v.size(0), -1, -1, -1)], 2)
        if self.add_zero_attn:
            k, v = F.pad(k, [0, 0, 0, 1]), F.pad(v, [0, 0, 0, 1])
        if mask is not None and k.size(2) > keys:
            mask = F.pad(mask, [0, k.size(2) - keys])

        dropout = self.dropout if self.training else 0.0
        weights: Tensor | None = None
        if need_weights:
            scores = (q * self.head_dim**-0.5) @ k.transpose(2, 3)
            weights = F.dropout((scores if mask is None else scores + mask).softmax(-1), dropout)
            output = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights.squeeze(0) if query.dim() == 2 else weights
        else:
            output = F.scaled_dot_product_attention(q, k, v, mask, dropout)
        output = output.transpose(1, 2)
        if query.dim() == 2:
            output = output.squeeze(0)
        elif not self.batch_first:
            output = output.transpose(0, 1)
        return self.out_proj(output.flatten(-2)), weights


class TransformerEncoderLayer(Module):
    """Self-attention, then a two-layer network, each with a residual path and a layer norm."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise ValueError(
                f'`activation` must be "relu", "gelu" or a function, not {activation!r}'
            )
        shared = {"bias": bias, "device": device, "dtype": dtype}
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, batch_first=batch_first, **shared
        )
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        self.norm_first = norm_first
        self.norm1 = LayerNorm(d_model, layer_norm_eps, **shared)
        self.norm2 = LayerNorm(d_model, layer_norm_eps, **shared)
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def _sa_block(
        self,
        x: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Any:
        attended, _ = self.self_attn(x, x, x, key_padding_mask, False, attn_mask, True, is_causal)
        return self.dropout1(attended)

    def _ff_block(self, x: Tensor) -> Any:
        return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        if self.norm_first:
            src = src + self._sa_block(self.norm1(src), src_mask, src_key_padding_mask, is_causal)
            src = src + self._ff_block(self.norm2(src))
        else:
            src = self.norm1(src + self._sa_block(src, src_mask, src_key_padding_mask, is_causal))
            src = self.norm2(src + self._ff_block(src))
        encoded: Tensor = src
        return encoded


class TransformerEncoder(Module):
    """`num_layers` copies of a layer, then `norm`.

    `enable_nested_tensor` and `mask_check` choose among PyTorch's implementations; we have one.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        for layer in self.layers:
            src = layer(
                src,
                src_mask=mask,
                src_key_padding_mask=src_key_padding_mask,
                is_causal=bool(is_causal),
            )
        return src if self.norm is None else self.norm(src)
