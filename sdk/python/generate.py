"""Writes the Python types from the protocol's schema: `python generate.py SCHEMA FILE`."""

import json
import re
import subprocess
import sys
from pathlib import Path

KEYWORD_ARGUMENTS = ["Settings", "RunOptions", "ResumeOptions"]
WITH_TOOLS = ["RunOptions", "ResumeOptions", "Delegate"]

schema, output = map(Path, sys.argv[1:])
definitions = json.loads(schema.read_text())["definitions"]
for name in KEYWORD_ARGUMENTS:
    fields = definitions[name]["properties"]
    definitions[name]["properties"] = {re.sub("([A-Z])", r"_\1", key).lower(): field for key, field in fields.items()}

flags = """--input-file-type jsonschema --output-model-type typing.TypedDict --target-python-version 3.11
    --skip-root-model --no-use-closed-typed-dict --use-schema-description --use-field-description
    --disable-future-imports --formatters builtin"""
header = '"""The protocol\'s types. sdk/generate writes them from protocol.json: do not edit."""'
command = [sys.executable, "-m", "datamodel_code_generator", *flags.split(), "--custom-file-header", header]
subprocess.run([*command, "--output", output], input=json.dumps({"definitions": definitions}), text=True, check=True)

# An application gives a run its `Tool`s, which are sent as `HostTool`s.
code = output.read_text()
for name in WITH_TOOLS:
    code = re.sub(rf"(class {name}\(.*?)list\[HostTool\]", r'\1list["Tool[..., Any]"]', code, count=1, flags=re.DOTALL)
for name in KEYWORD_ARGUMENTS:
    code = re.sub(rf"(class {name}\(.*?timeout: NotRequired\[float)", r"\1 | timedelta", code, count=1, flags=re.DOTALL)
code = code.replace("from typing import", "from datetime import timedelta\nfrom typing import", 1)
imports = r"from typing import TYPE_CHECKING, \1\n\nif TYPE_CHECKING:\n    from ._host import Tool"
output.write_text(re.sub("from typing import (.*)", imports, code, count=1))
