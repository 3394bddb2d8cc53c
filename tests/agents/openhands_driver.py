"""An agent made of OpenHands' SDK and tools."""

import os

from openhands.sdk import LLM, Agent, Conversation, Tool
from openhands.tools.file_editor import FileEditorTool
from openhands.tools.terminal import TerminalTool

llm = LLM(model="openai/m", api_key=os.environ["LLM_API_KEY"], base_url=os.environ["LLM_BASE_URL"])
outside = {"terminal_type": "subprocess", "shell_path": os.environ["SHELL"]}
terminal = Tool(name=TerminalTool.name, params=outside if "SHADOWSH_PROJECT" in os.environ else {})
agent = Agent(llm=llm, tools=[terminal, Tool(name=FileEditorTool.name)])
conversation = Conversation(agent=agent, workspace=os.getcwd())
conversation.send_message("go")
conversation.run()
conversation.close()
