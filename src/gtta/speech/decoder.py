"""Whisper's decoder, run on its own layers a token at a time.

It attends to the encoder's states directly, with the key and value weights moved to the query's
side. That saves projecting 1,500 states in every layer for every view, and shows the attention
from which word times follow.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from transformers.models.whisper.modeling_whisper import WhisperAttention


class Decoder:
    def __init__(self, network: Any, states: torch.Tensor) -> None:
        self.network, self.decoder, self.states = network, network.model.decoder, states
        self.memory: list[Any] = [None] * len(self.decoder.layers)  # keys and values so far
        self.length = 0
        layers, heads = len(self.memory), network.config.decoder_attention_heads
        self.alignment_heads = getattr(network.generation_config, "alignment_heads", None) or []
        # A distilled model often keeps its teacher's list, which says nothing of its own heads.
        if (
            not self.alignment_heads
            or (np.max(self.alignment_heads, axis=0) >= (layers, heads)).any()
        ):
            self.alignment_heads = [(layers - 1, head) for head in range(heads)]

    def keep(self, rows: list[int]) -> None:
        """Go on with these texts. Each view has as many, in rows that lie together."""
        self.memory = [own[:, rows] for own in self.memory]

    def __call__(self, tokens: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The state after each new token, and the alignment heads' attention at the last."""
        places = self.decoder.embed_positions.weight[self.length : self.length + tokens.shape[1]]
        x, attended = self.decoder.embed_tokens(tokens) + places, []
        for number, layer in enumerate(self.decoder.layers):
            x = x + self._attend_to_text(number, layer.self_attn, layer.self_attn_layer_norm(x))
            normed = layer.encoder_attn_layer_norm(x)
            found, weights = self._attend_to_sound(layer.encoder_attn, normed)
            x = x + found
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
            attended += [weights[:, -1, h] for own, h in self.alignment_heads if own == number]
        self.length += tokens.shape[1]
        return self.decoder.layer_norm(x), torch.stack(attended).mean(0)

    def logits(self, states: torch.Tensor) -> torch.Tensor:
        """Of (rows, numbers). With few rows, the product is faster this way round."""
        return (self.network.proj_out.weight @ states.T).T.float()

    def _attend_to_text(
        self, number: int, attention: WhisperAttention, x: torch.Tensor
    ) -> torch.Tensor:
        query, *new = (
            project(x).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
            for project in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        pair, mask = torch.stack(new), None
        self.memory[number] = torch.cat([self.memory[number], pair], 3) if self.length else pair
        if (count := x.shape[1]) > 1:
            mask = x.new_ones(count, self.length + count).tril(self.length).bool()
        keys, values = self.memory[number]
        found = F.scaled_dot_product_attention(query, keys, values, mask)
        return attention.out_proj(found.transpose(1, 2).flatten(2))

    def _attend_to_sound(
        self, attention: WhisperAttention, x: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        heads = (attention.num_heads, -1)
        shape, x = x.shape, x.reshape(len(self.states), -1, x.shape[-1])  # by view
        query = attention.q_proj(x).unflatten(2, heads) * attention.head_dim**-0.5
        keys = torch.unflatten(attention.k_proj.weight, 0, heads)
        values = torch.unflatten(attention.v_proj.weight, 0, heads)
        query = torch.einsum("rthe,hed->rthd", query, keys).flatten(1, 2)
        weights = (query @ self.states.mT).softmax(-1)
        mixed = torch.unflatten(weights @ self.states, 1, (-1, heads[0]))
        found = torch.einsum("rthd,hed->rthe", mixed, values).flatten(2) + attention.v_proj.bias
        return attention.out_proj(found).reshape(shape), weights.reshape(*shape[:2], heads[0], -1)
