"""A model that follows a script by what it is sent, so that it works in any process."""

import json

from agents import Usage, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

set_tracing_disabled(True)


def calls(name, **arguments):
    return name, arguments


def told(items):
    """What the tools gave since the user last spoke."""
    start = max(n for n, item in enumerate(items) if item.get("role") == "user")
    return [item["output"] for item in items[start:] if item.get("type", "").endswith("_output")]


def scripted(*turns, on_call=lambda call: None, most_calls=200):
    """A turn is a list of calls, texts and items. After the last, it repeats what it was told."""

    def respond(call):
        on_call(call)
        items, done = call.input, 0
        prompt = [item for item in items if item.get("role") == "user"][-1]["content"]
        output = [assistant_message(json.dumps([prompt, *told(items)]))]
        for turn in turns:
            if done >= len(told(items)):
                output = [_item(part, f"c{len(items)}-{n}") for n, part in enumerate(turn)]
                break
            done += sum(not isinstance(part, str) for part in turn)
        usage = Usage(requests=1, input_tokens=7, output_tokens=3, total_tokens=10)
        return ModelStep(output=output, usage=usage)

    return ScriptedModel([ModelStep.respond(respond) for _ in range(most_calls)])


def _item(part, id):
    if isinstance(part, str):
        return assistant_message(part)
    return function_call(*part, call_id=id) if isinstance(part, tuple) else part
