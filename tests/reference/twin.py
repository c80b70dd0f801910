"""The cross-attention translator in PyTorch, built from transformers' own layers. Tests and benchmarks answer to it."""

import torch
import transformers as hf
from torch import nn
from transformers.pytorch_utils import Conv1D


class Translator(nn.Module):
    def __init__(self, decoder_source, encoder_width, *, pool=2):
        super().__init__()
        hf.logging.set_verbosity_error()  # the cross-attention weights are new, as they should be
        no_dropout = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
        self.decoder = hf.GPT2LMHeadModel.from_pretrained(decoder_source, add_cross_attention=True, **no_dropout)
        self.projection = nn.Linear(encoder_width, self.decoder.config.n_embd)
        self.pool = pool
        self.requires_grad_(False)
        for parameter, _ in self.trained().values():
            parameter.requires_grad_(True)

    def trained(self):
        """Each trained parameter under its stapes name, and whether stapes stores its transpose."""
        modules = {"projection": self.projection}
        for layer, block in enumerate(self.decoder.transformer.h):
            prefix = f"blocks.{layer}.cross_attention"
            modules[f"{prefix}.norm"] = block.ln_cross_attn
            modules[f"{prefix}.query"] = block.crossattention.q_attn
            modules[f"{prefix}.key_value"] = block.crossattention.c_attn
            modules[f"{prefix}.output"] = block.crossattention.c_proj
        return {
            f"{prefix}.{name}": (parameter, isinstance(module, Conv1D) and name == "weight")
            for prefix, module in modules.items()
            for name, parameter in module.named_parameters()
        }

    def export(self, part=lambda parameter: parameter):
        return {name: (part(p).T if flip else part(p)).detach().clone() for name, (p, flip) in self.trained().items()}

    @torch.no_grad()
    def load(self, tensors):
        for name, (parameter, flip) in self.trained().items():
            parameter.copy_(tensors[name].T if flip else tensors[name].reshape(parameter.shape))

    def pooled(self, states):
        """One clip's encoder states [frames, width] to its features."""
        return nn.functional.avg_pool1d(states.T, self.pool, ceil_mode=True).T

    def memory(self, features):
        """A list of clips' features to the padded memory and its mask."""
        padded = nn.utils.rnn.pad_sequence(features, batch_first=True)
        frames = torch.arange(padded.shape[1], device=padded.device)
        lengths = torch.tensor([len(clip) for clip in features], device=padded.device)[:, None]
        memory = self.projection(padded)
        pairs = torch.arange(memory.shape[-1] // 2, device=padded.device)
        distances = torch.where(pairs % 2 == 0, frames[:, None], (lengths - 1 - frames)[..., None])
        angles = distances * 1000.0 ** (-pairs / len(pairs))
        return memory + torch.stack([angles.sin(), angles.cos()], -1).flatten(2).to(memory.dtype), frames < lengths

    def loss(self, features, targets):
        """The mean cross-entropy of a list of token tensors, each with its end token."""
        memory, mask = self.memory(features)
        labels = nn.utils.rnn.pad_sequence(targets, batch_first=True, padding_value=-100)
        inputs = nn.functional.pad(labels[:, :-1].clamp(min=0), (1, 0), value=self.decoder.config.bos_token_id)
        hidden = self.decoder.transformer(
            inputs, encoder_hidden_states=memory, encoder_attention_mask=mask, use_cache=False
        ).last_hidden_state
        is_real = labels >= 0
        return nn.functional.cross_entropy(self.decoder.lm_head(hidden[is_real]).float(), labels[is_real])

    @torch.no_grad()
    def generate(self, features, **settings):
        """The new tokens for one clip's features."""
        memory, _ = self.memory([features])
        config = self.decoder.config
        start = torch.tensor([[config.bos_token_id]], device=memory.device)
        tokens = self.decoder.generate(
            start,
            attention_mask=torch.ones_like(start),
            encoder_hidden_states=memory,
            pad_token_id=config.eos_token_id,
            **settings,
        )
        return tokens[0, 1:].tolist()
