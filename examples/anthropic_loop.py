"""Skills in a hand-written loop on Anthropic's SDK: python anthropic_loop.py SKILLS MODEL REQUEST..."""

import sys

from anthropic import Anthropic

from deftly import Library

folder, model, *requests = sys.argv[1:]
client = Anthropic()
conversation = Library([folder]).conversation()
messages = []

for request in requests:
    # The listing once, then the descriptions that fit this request, or the body of /name.
    texts = [request, *(message.text for message in conversation.user_turn(request))]
    content = [{"type": "text", "text": text} for text in texts]
    while content:
        messages.append({"role": "user", "content": content})
        reply = client.messages.create(model=model, max_tokens=4096, tools=conversation.tools, messages=messages)
        messages.append({"role": "assistant", "content": reply.content})
        results, bodies = [], []
        for call in (block for block in reply.content if block.type == "tool_use"):
            text, failed, loaded = conversation.call_tool(call.name, call.input)
            results.append({"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed})
            bodies += [{"type": "text", "text": message.text} for message in loaded]
        content = results + bodies
    print("".join(block.text for block in reply.content if block.type == "text"))
