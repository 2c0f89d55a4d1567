"""Checks each line `request PRESET BODY` of standard input against the types of that provider's SDK."""

import json
import sys
from collections.abc import Iterable

from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google.genai import types as genai
from mistralai.client.models import ChatCompletionStreamRequest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import BaseModel, TypeAdapter


class GeminiRequest(BaseModel):
    contents: list[genai.Content]
    systemInstruction: genai.Content
    generationConfig: genai.GenerationConfig
    tools: list[genai.Tool] = []


TYPES = {
    "anthropic": MessageCreateParamsStreaming,
    "gemini": GeminiRequest,
    "mistral": ChatCompletionStreamRequest,
    "openai": CompletionCreateParamsStreaming,
    "openai-responses": ResponseCreateParamsStreaming,
}
# Anthropic's older models and compatible servers still take a temperature. It is given up where it is refused.
TOLERATED = {("anthropic", "/temperature")}


def unknown_fields(sent, typed, path=""):
    """The fields that validation passed over. Walking the result also validates its lazy lists."""
    if isinstance(typed, BaseModel):
        fields = type(typed).model_fields
        typed = {key: getattr(typed, name) for name, field in fields.items() for key in (name, field.alias)}
    if isinstance(sent, dict):
        for key, value in sent.items():
            if key in typed:
                yield from unknown_fields(value, typed[key], f"{path}/{key}")
            else:
                yield f"{path}/{key}"
    elif isinstance(sent, list) and isinstance(typed, Iterable):
        for at, (value, typed_value) in enumerate(zip(sent, list(typed), strict=True)):
            yield from unknown_fields(value, typed_value, f"{path}/{at}")


def main():
    requests = [line.split(" ", 2)[1:] for line in sys.stdin if line.startswith("request ")]
    faults = [f"{preset}: no request" for preset in TYPES.keys() - {preset for preset, _ in requests}]
    for preset, body in requests:
        adapter = TypeAdapter(TYPES[preset])
        sent = json.loads(body)
        unknown = unknown_fields(sent, adapter.validate_python(sent))
        faults += [f"{preset}: the SDK has no {path}" for path in unknown if (preset, path) not in TOLERATED]
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(requests)} requests fit")


if __name__ == "__main__":
    main()
