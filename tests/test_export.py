"""A dump, through the routes of a real TensorBoard's Debugger V2."""

import json
import time
import urllib.parse
import urllib.request

from commands import BIN, ROOT, line_of, refusal, script, tensorboard, tfndbg

DIGITS = ROOT / "examples/digits.py"


def test_debugger_v2_opens_it(tmp_path):
    text = f"import runpy, tensorflow as tf\nrunpy.run_path({str(DIGITS)!r})\ntf.sqrt(-1.0)"
    tfndbg("run", "--watch", "full", "--out", tmp_path / "run", script(tmp_path, text))
    next(tmp_path.glob("run/process-*")).rename(tmp_path / "run/process-1-a_b")
    said = tfndbg("export", tmp_path / "run", "--tensorboard").stdout
    assert "already holds a dump" in refusal("export", tmp_path / "run", "--tensorboard")

    with tensorboard(BIN / "tensorboard", *said.split()[1:]) as address:

        def get(route, **query):
            query = urllib.parse.urlencode({"run": "__default_debugger_run__"} | query)
            with urllib.request.urlopen(
                f"{address}data/plugin/debugger-v2/{route}?{query}"
            ) as reply:
                return json.load(reply)

        # It answers while it loads, and reads eager ops last.
        for _ in range(600):
            eager = get("execution/digests")["execution_digests"] if get("runs") else []
            if eager and eager[-1]["op_type"] == "Sqrt":
                break
            time.sleep(0.1)
        [root] = get("execution/data", begin=len(eager) - 1, end=len(eager))["executions"]
        assert root["debug_tensor_values"][0][7] == 1
        first = next(alert for alert in get("alerts")["alerts"] if alert["op_type"] == "Log")
        assert first["num_neg_inf"] > 0 == first["num_nan"]

        index = first["graph_execution_trace_index"]
        [trace] = get("graph_execution/data", begin=index, end=index + 1)["graph_executions"]
        op = get("graphs/op_info", graph_id=trace["graph_id"], op_name=trace["op_name"])
        assert op["inputs"][0]["data"]["op_type"] == "RealDiv" and op["consumers"][0]
        [frame] = get("stack_frames/stack_frames", stack_frame_ids=op["stack_frame_ids"][0])[
            "stack_frames"
        ]
        assert frame[1:] == [str(DIGITS), line_of(DIGITS, "math.log"), "train_step"]
        source = get("source_files/file", index=get("source_files/list").index(frame[:2]))
        assert "tf.math.log" in source["lines"][frame[2] - 1]
