"""The gate that keeps a model damaged by quantization off the serving GPUs."""

from pydantic import BaseModel, Field, computed_field

from tryout.domain.errors import ModelError
from tryout.domain.submission import Profile

FAR_WORSE = 3.0  # times its base's perplexity; a short fine-tune at a high learning rate can double it

_GENTLER: dict[Profile, str] = {
    "w4a16": "w4a16-tuned or w8a16",
    "w4a16-tuned": "w8a16",
    "w8a8": "w8a16",
    "fp8": "w8a16",
    "fp8-block": "w8a16",
    "nvfp4a16": "w4a16-tuned or w8a16",
    "w8a16": "none",
}


class Fidelity(BaseModel):
    """How closely the artifact follows the original on a fixed text."""

    mean_kl: float | None = Field(default=None, description="Nats a token; 0 is perfect.")
    top1_agreement: float | None = Field(default=None, description="Share of equal likeliest tokens.")
    score_agreement: float | None = Field(default=None, description="Reward models only; 1 is perfect.")
    perplexity: float | None = Field(default=None, description="Before quantization; lower is better.")
    base_perplexity: float | None = Field(default=None, description="The same for a merged adapter's base.")
    measured_on: str | None = Field(
        default=None, description="For a shared adapter, the base that has these."
    )

    @computed_field(description="Set when an adapter's perplexity is far worse than its base's.")
    def warning(self) -> str | None:
        own, base = self.perplexity, self.base_perplexity
        if own is None or base is None or own <= FAR_WORSE * base:
            return None
        return (
            f"Its perplexity on plain text is {own:,.1f}, and its base's is {base:,.1f}. "
            "Training may have damaged it: read its replies before you ship it."
        )

    @property
    def in_words(self) -> str:
        if self.mean_kl is None:
            return f"score agreement {self.score_agreement:.4f}"
        words = f"mean KL {self.mean_kl:.2g}, top-1 agreement {self.top1_agreement:.1%}"
        if self.measured_on:
            return f"its base's ({self.measured_on}): {words}"
        words += f", perplexity {self.perplexity:,.1f}" if self.perplexity else ""
        return words + (f" (its base's {self.base_perplexity:,.1f})" if self.base_perplexity else "")


def check_fidelity(fidelity: Fidelity, profile: Profile, max_kl: float, min_score_agreement: float) -> None:
    # Written as "not within", so that NaN fails too.
    if fidelity.mean_kl is not None and not fidelity.mean_kl <= max_kl:
        finding = f"mean KL to the original is {fidelity.mean_kl:.3g}, above the limit of {max_kl:g}"
    elif fidelity.score_agreement is not None and not fidelity.score_agreement >= min_score_agreement:
        finding = (
            f"agreement with the original's scores is {fidelity.score_agreement:.4g}, "
            f"below the limit of {min_score_agreement:g}"
        )
    else:
        return
    raise ModelError(
        f"{profile} changed this model too much: {finding}. "
        f"Submit it again with quantization {_GENTLER[profile]}."
    )
