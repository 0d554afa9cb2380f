"""A small loop, its tools, and the one module that talks to models."""

from deftly.agent.agent import Agent
from deftly.agent.approval import Approve, MayInstall, MayRun, Question, approve_confined
from deftly.agent.events import Call, Finished, Replied, Usage
from deftly.agent.model import Model, ModelError
from deftly.agent.toolbox import ExtraTool

__all__ = [
    "Agent",
    "Approve",
    "Call",
    "ExtraTool",
    "Finished",
    "MayInstall",
    "MayRun",
    "Model",
    "ModelError",
    "Question",
    "Replied",
    "Usage",
    "approve_confined",
]
