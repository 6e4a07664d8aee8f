"""What is fixed for the life of a process. Each field is also an environment variable, WORKBENCH_<NAME>."""

import os
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, Secret, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from workbench.core.errors import InvalidInput, explain
from workbench.core.mcp_servers import McpServer

Precision = Literal["auto", "float32", "bfloat16", "float16", "int8", "int4"]
_JSON_EXAMPLES = {
    "api_knobs": '{"cache": false}',
    "model_aliases": '{"gpt-4*": "large"}',
    "mcp_servers": '["http://127.0.0.1:9000/mcp", ["python", "server.py"]]',
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WORKBENCH_", env_ignore_empty=True, frozen=True)

    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] = Field(
        default_factory=lambda: platformdirs.user_data_path("llm-serving-workbench", appauthor=False)
    )
    small_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    large_model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    moe_model: str = "ibm-granite/granite-3.1-1b-a400m-instruct"  # for requests with tools
    vision_model: str = "HuggingFaceTB/SmolVLM-256M-Instruct"  # for requests with images
    image_model: str | None = None  # a diffusers pipeline, in place of ours that draws shapes
    model_aliases: dict[str, str] = Field(default_factory=dict)  # patterns of names, and what answers to them
    embedding_model: Annotated[str, BeforeValidator(str)] = "sentence-transformers/all-MiniLM-L6-v2"
    small_url: HttpUrl | None = None  # an OpenAI-compatible server, in place of the local engine
    large_url: HttpUrl | None = None
    moe_url: HttpUrl | None = None
    vision_url: HttpUrl | None = None
    small_api_key: SecretStr | None = None
    large_api_key: SecretStr | None = None
    moe_api_key: SecretStr | None = None
    vision_api_key: SecretStr | None = None
    interviewer_url: HttpUrl | None = None  # such a server, to mark interview answers in place of our model
    interviewer_model: str = ""
    interviewer_api_key: SecretStr | None = None
    remote_context_tokens: int = Field(default=8192, ge=64)
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Precision = "auto"
    kernels: Literal["auto", "torch"] = "auto"
    threads: int | None = Field(default=None, ge=1, le=256)
    kv_cache_mb: int = Field(default=384, ge=1)
    memory_mb: int | None = Field(default=None, ge=100)  # for all the workers. By default, half the memory.
    keep_alive_s: float = Field(default=600, gt=0)  # how long a worker that nobody uses stays loaded
    database_url: SecretStr | None = None  # PostgreSQL, in place of SQLite in the home
    redis_url: SecretStr | None = None  # for the limits and answers that gateways share
    cache_entries: int = Field(default=10_000, ge=1, le=10_000_000)
    cache_eviction: Literal["lru", "lfu"] = "lru"
    credit_mode: Literal["strict", "leased"] = "strict"
    lease_dollars: Decimal = Field(default=Decimal("0.05"), gt=0, le=1_000_000)
    hold_lapse_s: float = Field(default=15, ge=3, le=3600)
    breaker_failures: int = Field(default=5, ge=1)
    breaker_cooldown_s: float = Field(default=10, gt=0, le=3600)
    stream_lifetime_s: float = Field(default=60, gt=0, le=86_400)
    background_lifetime_s: float = Field(default=600, gt=0, le=86_400)
    max_body_bytes: int = Field(default=4 * 2**20, ge=1024)
    body_room_bytes: int = Field(default=40 * 2**20, ge=2**20)  # of large bodies, held at once
    log_key: SecretStr | None = Field(default=None, min_length=32)  # in place of the home's log.key
    harm_model: str | None = None  # any text classifier, in place of ours
    harm_labels: str = ""  # those that mean harm, separated by commas
    injection_model: str | None = None
    injection_labels: str = ""
    entity_model: str = "dslim/bert-base-NER"
    whisper_model: str = "openai/whisper-tiny"
    piper_voice: str = "en_US-ljspeech-medium"
    alert_webhook_url: Secret[HttpUrl] | None = None
    otlp_endpoint: Secret[HttpUrl] | None = Field(  # OpenTelemetry's own variable counts too
        default_factory=lambda: os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or None, validate_default=True
    )
    probe_every_s: float | None = Field(default=None, ge=1, le=86_400)
    mcp_servers: list[McpServer] = Field(default_factory=list)  # for the Agents page
    allowed_hosts: str = ""  # further names that the server answers to, separated by commas
    classroom: bool = False  # the pages then ask for a passcode
    classroom_url: str = ""  # where the class reaches this machine
    api_knobs: dict[str, Any] = Field(default_factory=dict)  # the operator's, which callers cannot loosen

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InvalidInput(f"Bad setting (WORKBENCH_ variable): {explain(error)}.") from None
        except SettingsError as error:
            name = next(name for name in _JSON_EXAMPLES if name in str(error))
            raise InvalidInput(
                f"WORKBENCH_{name.upper()} must be JSON, such as {_JSON_EXAMPLES[name]}."
            ) from None

    def source(self, model: str) -> str:
        others = {"large": self.large_model, "moe": self.moe_model, "vision": self.vision_model}
        return others.get(model, self.small_model)

    def model_for_tools(self, *, may_be_large: bool) -> str:
        """Whoever serves their models elsewhere means tools to go there too, unless they have named a moe."""
        if self.moe_url or "moe_model" in self.model_fields_set:
            return "moe"
        if self.large_url and may_be_large:
            return "large"
        return "small" if self.small_url else "moe"
