from depone import Message, Usage
from depone.models import Model, Reply, ToolCall, ToolSpec
from tests.models.wires import ADDER


class Calculating(Model):
    name = "mine"

    async def complete(self, request):
        if (last := request.messages[-1]).role == "tool":
            return Reply(Message("assistant", last.content), Usage(input_tokens=2, output_tokens=1))
        assert isinstance(request.tools[0], ToolSpec)
        call = ToolCall("", request.tools[0].name, '{"a": 2, "b": 3}')
        return Reply(Message("assistant", calls=(call,)), Usage(input_tokens=2, output_tokens=1))


async def test_a_model_written_on_public_names_can_call_tools():
    outcome = await ADDER.run("Go.", model=Calculating())
    assert (outcome.output, outcome.usage.tokens) == ("5", 6)
