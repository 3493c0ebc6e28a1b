"""`episode.gateway()`, with real agent libraries."""

import asyncio

import openai
import pytest

from harness_core.harnesses.harness import play
from harnessgrid import Answer, Budget, Ended, Harness
from tests.support.corpora import corpus_of
from tests.support.endpoint import Error, call, say, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode


class LangGraph(Harness):
    async def run(self, episode):
        from langchain_openai import ChatOpenAI
        from langgraph.prebuilt import create_react_agent

        async with episode.gateway() as gateway:
            model = ChatOpenAI(model=gateway.model, base_url=gateway.base_url, api_key=gateway.token)
            agent = create_react_agent(model, list(gateway.functions.values()))
            state = await agent.ainvoke({"messages": episode.task.question})
        return Answer(state["messages"][-1].content)


class Smolagents(Harness):
    async def run(self, episode):
        from smolagents import OpenAIModel, ToolCallingAgent, tool

        async with episode.gateway() as gateway:
            model = OpenAIModel(gateway.model, api_base=gateway.base_url, api_key=gateway.token)
            agent = ToolCallingAgent(
                [tool(each) for each in gateway.functions.values()], model, verbosity_level=-1
            )
            return Answer(str(await asyncio.to_thread(agent.run, episode.task.question)))


class AgentsOverMcp(Harness):
    async def run(self, episode):
        from agents import Agent, OpenAIProvider, RunConfig, Runner
        from agents.mcp import MCPServerStreamableHttp

        async with (
            episode.gateway() as gateway,
            MCPServerStreamableHttp({"url": gateway.mcp_url}, client_session_timeout_seconds=None) as server,
        ):
            provider = OpenAIProvider(base_url=gateway.base_url, api_key=gateway.token)
            config = RunConfig(model=gateway.model, model_provider=provider, tracing_disabled=True)
            result = Runner.run_streamed(
                Agent("a", mcp_servers=[server]), episode.task.question, run_config=config
            )
            async for _ in result.stream_events():
                pass
        return Answer(result.final_output)


pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")
SEARCH = call("search", query="revenue")


async def episode_of(harness, folder, endpoint, **options):
    corpus = corpus_of(folder, {"report.txt": "Revenue was 4,400."})
    with open_episode(folder, backbone_at(endpoint, tries=1), corpus=corpus, **options) as episode:
        return await play(harness, episode)


@pytest.mark.parametrize("kind", [LangGraph, Smolagents, AgentsOverMcp])
async def test_a_library_searches_meets_an_outage_and_resumes_without_paying_again(tmp_path, endpoint, kind):
    answer = call("final_answer", answer="4400") if kind is Smolagents else say("4400")
    endpoint.script = [SEARCH, Error(503), answer]
    with pytest.raises(Ended, match="provider_error"):
        await episode_of(kind(), tmp_path, endpoint)
    assert (await episode_of(kind(), tmp_path, endpoint, resume=True)).text == "4400"
    assert len(endpoint.requests) == 3 and "Revenue was 4,400" in str(endpoint.requests[2])
    assert [event.name for event in journal_events(tmp_path)].count("search") == 1


async def test_a_spent_budget_is_the_ending_whatever_the_library_makes_of_it(tmp_path, endpoint):
    endpoint.script = lambda body: call("search", query="revenue")
    with pytest.raises(Ended, match="budget_exhausted"):
        await episode_of(LangGraph(), tmp_path, endpoint, budget=Budget(turns=3, searches=1))
    _, refused = tool_results(endpoint.requests[-1])
    assert len(endpoint.requests) == 3 and "searches are used" in refused and "last turn" in refused


async def test_a_library_that_gives_up_on_the_models_mistake_gets_no_second_attempt(tmp_path, endpoint):
    endpoint.script = [call("made_up")]
    with pytest.raises(Ended, match="no_answer: the model called made_up"):
        await episode_of(AgentsOverMcp(), tmp_path, endpoint)


async def test_a_blocking_client_is_told_so_and_hangs_nothing(tmp_path, endpoint, monkeypatch):
    class Blocking(Harness):
        async def run(self, episode):
            async with episode.gateway() as gateway:
                with openai.OpenAI(base_url=gateway.base_url, api_key=gateway.token) as client:
                    client.chat.completions.create(model="", messages=[])

    monkeypatch.setattr("harness_core.harnesses.gateway.in_process.BLOCKED_SECONDS", 0.1)
    with pytest.raises(openai.BadRequestError, match=r"asyncio\.to_thread"):
        await episode_of(Blocking(), tmp_path, endpoint)
