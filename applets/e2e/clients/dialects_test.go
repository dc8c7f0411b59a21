//go:build clients && linux

package clients_test

import "fmt"

// Anthropic's Messages API, for Claude Code.

func readAnthropic(body object) (t turn) {
	for _, tool := range objects(body["tools"]) {
		t.tools = append(t.tools, text(tool["name"]))
	}
	for _, message := range objects(body["messages"]) {
		before := len(t.results)
		for _, block := range objects(message["content"]) {
			if block["type"] == "tool_result" {
				t.results = append(t.results, text(block["content"]))
			}
		}
		if message["role"] == "user" && len(t.results) == before {
			t.hear(text(message["content"]))
		}
	}
	return t
}

func writeAnthropic(s stream, r reply) {
	usage := object{"input_tokens": 100 + r.tokens, "output_tokens": 7}
	s.send(object{"type": "message_start", "message": object{
		"id": "msg_" + s.id, "type": "message", "role": "assistant", "model": "mock", "content": []any{}, "usage": usage}})
	start := func(block object) { s.send(object{"type": "content_block_start", "index": 0, "content_block": block}) }
	delta := func(d object) { s.send(object{"type": "content_block_delta", "index": 0, "delta": d}) }
	why := "end_turn"
	if r.refuses {
		why = "refusal"
	}
	if r.tool != "" {
		why = "tool_use"
		start(object{"type": "tool_use", "id": s.id, "name": r.tool, "input": object{}})
		delta(object{"type": "input_json_delta", "partial_json": encode(r.input)})
	} else {
		start(object{"type": "text", "text": ""})
		s.talk(r, func(piece string) { delta(object{"type": "text_delta", "text": piece}) })
	}
	s.send(object{"type": "content_block_stop", "index": 0})
	s.send(object{"type": "message_delta", "delta": object{"stop_reason": why}, "usage": usage})
	s.send(object{"type": "message_stop"})
}

// OpenAI's Responses API, for Codex.

func readResponses(body object) (t turn) {
	for _, tool := range objects(body["tools"]) {
		t.tools = append(t.tools, text(tool["name"]))
	}
	for _, item := range objects(body["input"]) {
		switch {
		case item["type"] == "function_call_output", item["type"] == "custom_tool_call_output":
			t.results = append(t.results, text(item["output"]))
		case item["role"] == "user":
			t.hear(text(item["content"]))
		}
	}
	return t
}

func writeResponses(s stream, r reply) {
	s.send(object{"type": "response.created", "response": object{"id": s.id}})
	if r.refuses {
		s.send(object{"type": "response.failed", "response": object{"id": s.id,
			"error": object{"code": "cyber_policy", "message": "The mock declines."}}})
		return
	}
	item := object{"type": "function_call", "call_id": s.id, "name": r.tool, "arguments": encode(r.input)}
	if r.tool == "" {
		item = object{"type": "message", "id": "msg_" + s.id, "role": "assistant", "content": []any{}}
		s.send(object{"type": "response.output_item.added", "item": item})
		all := s.talk(r, func(piece string) { s.send(object{"type": "response.output_text.delta", "delta": piece}) })
		item["content"] = []object{{"type": "output_text", "text": all}}
	}
	s.send(object{"type": "response.output_item.done", "item": item})
	s.send(object{"type": "response.completed", "response": object{"id": s.id,
		"usage": object{"input_tokens": 100 + r.tokens, "output_tokens": 7, "total_tokens": 107 + r.tokens}}})
}

// OpenAI's Chat Completions API, for Copilot CLI and opencode.

func readChat(body object) (t turn) {
	for _, tool := range objects(body["tools"]) {
		function, _ := tool["function"].(object)
		t.tools = append(t.tools, text(function["name"]))
	}
	for _, message := range objects(body["messages"]) {
		switch message["role"] {
		case "tool":
			t.results = append(t.results, text(message["content"]))
		case "user":
			t.hear(text(message["content"]))
		}
	}
	return t
}

func writeChat(s stream, r reply) {
	send := func(delta object, why any) {
		s.send(object{"id": s.id, "object": "chat.completion.chunk", "created": 1, "model": "mock",
			"usage":   object{"prompt_tokens": 100 + r.tokens, "completion_tokens": 7, "total_tokens": 107 + r.tokens},
			"choices": []object{{"index": 0, "delta": delta, "finish_reason": why}}})
	}
	if r.tool != "" {
		send(object{"role": "assistant", "tool_calls": []object{{"index": 0, "id": s.id, "type": "function",
			"function": object{"name": r.tool, "arguments": encode(r.input)}}}}, nil)
		send(object{}, "tool_calls")
	} else {
		s.talk(r, func(piece string) { send(object{"role": "assistant", "content": piece}, nil) })
		send(object{}, "stop")
	}
	fmt.Fprint(s.w, "data: [DONE]\n\n")
}

// Google's Gemini API, for Gemini CLI.

func readGemini(body object) (t turn) {
	for _, tool := range objects(body["tools"]) {
		for _, function := range objects(tool["functionDeclarations"]) {
			t.tools = append(t.tools, text(function["name"]))
		}
	}
	for _, content := range objects(body["contents"]) {
		before := len(t.results)
		for _, part := range objects(content["parts"]) {
			if result, ok := part["functionResponse"]; ok {
				t.results = append(t.results, encode(result))
			}
		}
		if content["role"] == "user" && len(t.results) == before {
			t.hear(text(content["parts"]))
		}
	}
	return t
}

func writeGemini(s stream, r reply) {
	send := func(part object, why any) {
		s.send(object{"usageMetadata": object{"promptTokenCount": 100 + r.tokens, "candidatesTokenCount": 7},
			"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": why}}})
	}
	if r.tool != "" {
		send(object{"functionCall": object{"name": r.tool, "args": r.input}}, "STOP")
		return
	}
	s.talk(r, func(piece string) { send(object{"text": piece}, nil) })
	send(object{"text": "Done."}, "STOP")
}
