"""The two prefix adapters in PyTorch, from its own layers, with stapes's names for their weights."""

import torch
from torch import nn
from torch.nn.utils import rnn

HEADS = 8
PROSODY_WIDTH = 96


def named(**modules):
    return nn.ModuleDict(modules)


def attend(q, k, v, mask=None):
    q, k, v = (x.unflatten(-1, (HEADS, -1)).transpose(1, 2) for x in (q, k, v))
    mask = None if mask is None or mask.all() else mask[:, None, None]
    return nn.functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.qkv, self.output = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x, mask=None):
        return x + self.output(attend(*self.qkv(self.norm(x)).chunk(3, -1), mask))


class Blstm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(2 * width)
        self.cell = nn.LSTM(2 * width, width, bidirectional=True, batch_first=True)
        for bias in (self.cell.bias_hh_l0, self.cell.bias_hh_l0_reverse):  # stapes has one bias, not two
            bias.requires_grad_(False).zero_()

    def forward(self, x, mask):
        if mask.all():
            return x + self.cell(self.norm(x))[0]
        packed = rnn.pack_padded_sequence(self.norm(x), mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        return x + rnn.pad_packed_sequence(self.cell(packed)[0], batch_first=True)[0]


class Block(nn.Module):
    def __init__(self, width, frame_width):
        super().__init__()
        self.attention = SelfAttention(width)
        self.cross_attention = frame_width and named(
            norm=nn.LayerNorm(width),
            query=nn.Linear(width, width),
            key_value=nn.Linear(frame_width, 2 * width),
            output=nn.Linear(width, width),
        )
        self.feed_forward = named(
            norm=nn.LayerNorm(width), up=nn.Linear(width, 2 * width), down=nn.Linear(2 * width, width)
        )

    def forward(self, x, frames, mask):
        x = self.attention(x)
        if cross := self.cross_attention:
            x = x + cross.output(attend(cross.query(cross.norm(x)), *cross.key_value(frames).chunk(2, -1), mask))
        return x + self.feed_forward.down(self.feed_forward.up(self.feed_forward.norm(x)).relu())


class PrefixAdapter(nn.Module):
    """`shape` is the config in an adapter's file. It has no sinusoid positions, which twin.py covers."""

    def __init__(self, shape, decoder_width):
        super().__init__()
        self.shape = shape
        self.states = shape["encoder_layer"] + 1 if shape.get("mix_layers") else 1
        width = shape["stack_width"] if "stack" in shape else 2 * shape["lstm_width"]
        self.layer_mix = nn.Embedding(1, self.states) if self.states > 1 else None
        self.projection = nn.Linear(shape["encoder_width"], width)
        self.prosody = nn.Linear(PROSODY_WIDTH, width) if "prosody" in shape else None
        if "stack" in shape:
            self.hidden = nn.Linear(shape["stack"] * width, 4 * width)
            self.prefix = nn.Linear(4 * width, decoder_width)
            return
        lstms = nn.ModuleList(Blstm(shape["lstm_width"]) for _ in range(shape["lstm_layers"]))
        self.aggregation = named(lstm=lstms, attention=SelfAttention(width)) if lstms else None
        self.vector = named(norm=nn.LayerNorm(width))
        inner = shape["qformer_width"]
        self.expansion = nn.Linear(width, shape["vector_tokens"] * inner)
        self.constants = nn.Embedding(shape["prefix"], inner)
        blocks = (Block(inner, shape.get("attend_frames") and width) for _ in range(shape["qformer_layers"]))
        self.qformer = named(blocks=nn.ModuleList(blocks))
        self.prefix = nn.Linear(inner, decoder_width)

    def trained(self):
        """Under each stapes name, the parameters whose rows make up that weight."""
        parts = {}
        spellings = {"weight_ih": "input.weight", "bias_ih": "input.bias", "weight_hh": "recurrent.weight"}
        for name, parameter in self.named_parameters():
            layer, _, part = name.partition("cell.")
            if parameter.requires_grad:
                parts.setdefault(layer + spellings.get(part.partition("_l0")[0], ""), []).append(parameter)
        return parts

    def export(self, part=lambda parameter: parameter):
        return {name: torch.cat([part(p) for p in parts]).detach() for name, parts in self.trained().items()}

    @torch.no_grad()
    def load(self, tensors):
        for name, parts in self.trained().items():
            for parameter, values in zip(parts, tensors[name].flatten().chunk(len(parts)), strict=True):
                parameter.copy_(values.view_as(parameter))

    def forward(self, features, prosody):
        """A list of clips' features and their prosody [clips, 96], to their vectors and a list of their prefixes."""
        x = rnn.pad_sequence(features, batch_first=True)
        lengths = torch.tensor([len(clip) for clip in features], device=x.device)
        mask = torch.arange(x.shape[1], device=x.device) < lengths[:, None]
        if self.layer_mix:
            x = self.layer_mix.weight[0].softmax(0) @ x.unflatten(-1, (self.states, -1))
        x = self.projection(x)
        if self.prosody:
            x = x + self.prosody(prosody)[:, None]

        def mean(frames):
            return (frames * mask[..., None]).sum(1) / lengths[:, None]

        if size := self.shape.get("stack"):
            padded = (nn.functional.pad(x[i, :n], (0, 0, 0, -n % size)) for i, n in enumerate(lengths.tolist()))
            stacks = (clip.reshape(len(clip) // size, -1) for clip in padded)
            return mean(x), [self.prefix(nn.functional.gelu(self.hidden(clip))) for clip in stacks]

        if self.aggregation:
            for layer in self.aggregation.lstm:
                x = layer(x, mask)
            x = self.aggregation.attention(x, mask)
        vectors = self.vector.norm(mean(x))
        constants = self.constants.weight.expand(len(x), -1, -1)
        tokens = torch.cat([self.expansion(vectors).view(len(x), -1, constants.shape[-1]), constants], 1)
        for block in self.qformer.blocks:
            tokens = block(tokens, x, mask)
        return vectors, list(self.prefix(tokens[:, -self.shape["prefix"] :]))


def prompt_of(decoder, start, prefix):
    embeddings = decoder.get_input_embeddings().weight
    return torch.cat([embeddings[start][None], prefix.to(embeddings.dtype)])


def summed_loss(decoder, start, prefixes, targets):
    """The cross-entropy of a list of token tensors, each with its end token. Padding follows the text, unseen."""
    texts, labels = [], []
    for prefix, target in zip(prefixes, targets, strict=True):
        texts.append(torch.cat([prompt_of(decoder, start, prefix), decoder.get_input_embeddings()(target[:-1])]))
        labels.append(nn.functional.pad(target, (len(prefix), 0), value=-1))
    hidden = decoder.base_model(inputs_embeds=rnn.pad_sequence(texts, batch_first=True), use_cache=False)[0]
    labels = rnn.pad_sequence(labels, batch_first=True, padding_value=-1)
    logits = decoder.lm_head(hidden[labels >= 0]).float()
    return nn.functional.cross_entropy(logits, labels[labels >= 0], reduction="sum")


@torch.no_grad()
def generate(decoder, start, prefix, **settings):
    """The new tokens after one clip's prefix."""
    prompt = prompt_of(decoder, start, prefix)[None]
    mask = torch.ones(prompt.shape[:2], dtype=torch.long, device=prompt.device)
    return decoder.generate(inputs_embeds=prompt, attention_mask=mask, pad_token_id=0, **settings)[0].tolist()
