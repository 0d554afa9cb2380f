"""Skills in a hand-written loop on OpenAI's SDK: python openai_loop.py SKILLS MODEL REQUEST..."""

import sys

from openai import OpenAI

from deftly import Library

folder, model, *requests = sys.argv[1:]
client = OpenAI()
conversation = Library([folder]).conversation()
messages = []

for request in requests:
    # The listing once, then the descriptions that fit this request, or the body of /name.
    texts = [request, *(message.text for message in conversation.user_turn(request))]
    while True:
        messages += [{"role": "user", "content": text} for text in texts]
        response = client.chat.completions.create(model=model, tools=conversation.openai_tools, messages=messages)
        reply = response.choices[0].message
        messages.append(reply)
        if not reply.tool_calls:
            break
        texts = []
        for call in reply.tool_calls:
            result = conversation.call_tool(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
            texts += [message.text for message in result.messages]
    print(reply.content)
