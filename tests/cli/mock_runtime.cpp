#include "tests/cli/mock_runtime.h"

namespace togguf::test {
namespace {

constexpr std::string_view kMockServer = R"py(#!/usr/bin/env python3
import json, os, socket, sys, time

folder = os.path.dirname(sys.argv[0])
fault = os.path.basename(folder)
with open(folder + "/started", "a") as file:
    print(os.getpid(), file=file)
assert "LLAMA_ARG_HF_REPO" not in os.environ
if "--list-devices" in sys.argv:
    sys.exit(print("Available devices:\n  GPU0: Mock (8 MiB, 8 MiB free)"))
options = dict(zip(sys.argv, sys.argv[1:]))
if fault == "parse":
    sys.exit("0.00.041.660 E gguf_init_from_file_ptr: bad type")
if fault == "load":
    sys.exit("0.00.041.660 E llama_model_load: error loading model: unknown architecture")
if fault == "template" and "--chat-template" not in options:
    sys.exit("0.00.054.254 E common_chat_templates_init: error: Unexpected token")
if fault == "hang":
    time.sleep(60)

def answer(path, asked):
    if path == "/tokenize":
        return {"tokens": [0, 0, 0] + [1] * (fault == "eos" and asked["add_special"])}
    if path == "/apply-template":
        return {"prompt": "<end>".join(message["content"] for message in asked["messages"])}
    grammar = asked.get("grammar", "")
    wrong = fault == "device" and options["--device"] == "GPU0"
    top = [{"id": int(wrong), "logprob": {"nan": None, "flat": -3}.get(fault, -0.1)}, {"id": int(not wrong), "logprob": -3}]
    return {
        "completion_probabilities": [{"top_logprobs": top}],
        "tokens": [0] * asked.get("n_predict", 0),
        "content": "yes" if "yes" in grammar else "one",
        "stop_type": "limit" if fault == "stop" and "logit_bias" in asked else "eos",
        "timings": {"prompt_per_second": 200, "predicted_per_second": 20},
    }

listener = socket.socket(socket.AF_UNIX)
listener.bind(options["--host"])
listener.listen()
while True:
    with listener.accept()[0] as connection, connection.makefile("rb") as request:
        path = request.readline().split()[1].decode()
        headers = dict(line.split(b": ", 1) for line in iter(request.readline, b"\r\n"))
        asked = json.loads(request.read(int(headers.get(b"Content-Length", 0))) or "{}")
        body = json.dumps(answer(path, asked))
        connection.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
)py";

}  // namespace

Path write_mock_runtime(const Scratch& scratch, const std::string& fault) {
  permissions(scratch.write(fault + "/llama-server", kMockServer), std::filesystem::perms::owner_all);
  return scratch / fault;
}

}  // namespace togguf::test
