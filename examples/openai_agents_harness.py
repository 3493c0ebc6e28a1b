"""A program for the OpenAI Agents SDK as a harness, on the cell's backbone and with our tools."""

from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool

from harnessgrid import Answer, Episode, Harness, question_message


class OpenAIAgents(Harness):
    worlds = frozenset({"corpus", "shell"})

    async def run(self, episode: Episode) -> Answer:
        async with episode.gateway() as gateway:
            tools = [function_tool(each, strict_mode=False) for each in gateway.functions.values()]
            agent = Agent(name="solver", instructions="Use your tools, then answer briefly.", tools=tools)
            provider = OpenAIProvider(base_url=gateway.base_url, api_key=gateway.token)
            config = RunConfig(model=gateway.model, model_provider=provider, tracing_disabled=True)
            result = await Runner.run(
                agent, question_message(episode).text, run_config=config, max_turns=None
            )
        return Answer(result.final_output)
