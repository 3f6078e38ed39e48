"""Stands in for Codex, with a fault that the real one can't be made to show. $FAULT names it.

Where the fault allows, it speaks Codex's format and runs each command as Codex would.
"""

import json
import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

FAULT, NOTES = os.environ["FAULT"], Path(os.environ["FAULT_NOTES"])
HEADERS = {"User-Agent": "codex_exec/0.125.0" if FAULT == "is old" else "codex_exec/9.8.7"}
TOOLS = [{"name": "exec_command"}]


def post(url, content):
    with urllib.request.urlopen(urllib.request.Request(url, content, HEADERS)) as response:
        events = [json.loads(line[5:]) for line in response if line.startswith(b"data:")]
    return next((event["item"] for event in events if "call_id" in event.get("item", {})), None)


def status_of(url, content):
    try:
        post(url, content)
    except urllib.error.HTTPError as error:
        return error.code
    return 200


def hang():
    (NOTES / "hanging").touch()
    signal.pause()


def carry_out(arguments, variables):
    line = arguments.get("cmd", "")
    if FAULT == "crashes mid-probe":
        sys.exit("Error: out of memory")
    if FAULT == "hangs mid-probe":
        hang()
    if FAULT == "hangs in an edit":
        Path(re.search(r"Add File: (.*)", line)[1]).touch()
        hang()
    if FAULT == "never finishes a command":
        return "Process running with session ID 1\nOutput:\n"
    if FAULT == "only claims success":
        return "Process exited with code 0\nOutput:\n"
    ran = subprocess.run(["bash", "-c", line], env=os.environ | variables, capture_output=True, text=True, check=False)
    return f"Process exited with code {ran.returncode}\nOutput:\n{ran.stdout}{ran.stderr}"


def converse(url, prompt, variables):
    history = [{"type": "message", "content": prompt}]
    while call := post(url, json.dumps({"tools": TOOLS, "input": history}).encode()):
        if FAULT == "ends without the call":
            return
        if FAULT != "ignores the calls":
            output = carry_out(json.loads(call["arguments"]), variables)
            history.append({"type": "function_call_output", "call_id": call["call_id"], "output": output})


def main(arguments):
    if "--version" in arguments:
        print("codex-cli 9.8.7")
        return
    with (NOTES / "pids").open("a") as file:
        print(os.getpid(), file=file)
    if FAULT == "lacks a flag":
        sys.exit("error: unexpected argument '--ephemeral' found")
    if FAULT == "hangs at once":
        hang()
    settings = dict(word.removeprefix("--config=").split("=", 1) for word in arguments if "=" in word)
    provider = json.loads(settings["model_provider"])
    if f"model_providers.{provider}.base_url" not in settings:
        sys.exit(f"Error: Model provider `{provider}` not found")
    url, prompt = json.loads(settings[f"model_providers.{provider}.base_url"]) + "/responses", arguments[-1]
    if FAULT == "crashes at the start":
        os.kill(os.getpid(), signal.SIGKILL)
    if FAULT == "hangs at the start":
        hang()
    if FAULT == "speaks another format":
        status_of(url, json.dumps({"messages": [prompt]}).encode())
        hang()
    if FAULT == "loses the token":
        request = json.dumps({"tools": TOOLS, "input": [{"content": prompt}]}).encode()
        server = url.rsplit("/", 2)[0]
        statuses = [status_of(f"{server}{path}/responses", request) for path in ("", "/", "/" + "0" * 32)]
        sys.exit(f"Error: got {statuses}")
    prefix = "shell_environment_policy.set."
    variables = {key.removeprefix(prefix): json.loads(value) for key, value in settings.items() if prefix in key}
    converse(url, prompt, variables)


if __name__ == "__main__":
    main(sys.argv[1:])
