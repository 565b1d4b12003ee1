// The Chat box as members of a JSON object. They are passed on as typed, since parsing and writing them again would
// turn 1.0 into 1 and put a key such as "10" first, and a template shows both.

// What /encode takes of a chat request. It refuses the rest, such as `temperature`.
const PROMPT_FIELDS = [
  "messages", "tools", "tool_choice", "documents", "add_generation_prompt", "continue_final_message", "chat_template",
  "chat_template_kwargs", "reasoning_effort", "response_format", "add_special_tokens", "parse_special_tokens",
];

function parsed(text, what) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`The ${what} are not valid JSON: ${error.message}`);
  }
}

// The name and the text of each member of a valid JSON object.
function* membersOf(object) {
  let depth = 0, start, name;
  for (const { 0: token, index } of object.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],]/g)) {
    if (depth === 1 && name !== undefined && ",}".includes(token)) {
      yield { name, text: object.slice(start, index) };
      name = undefined;
    } else if (depth === 1 && name === undefined && token[0] === '"') {
      [name, start] = [JSON.parse(token), index];
    }
    depth += "{[".includes(token) - "}]".includes(token);
  }
}

// `ignored` has the names of a whole request's other fields, and is undefined for a list of messages.
export function readChat(typed, tools) {
  typed = typed.trim() || "[]";
  const given = parsed(typed, "messages");
  if (Array.isArray(given)) {
    parsed((tools = tools.trim() || "null"), "tools");
    return { members: [`"messages":${typed}`, `"tools":${tools}`] };
  }
  if (!Array.isArray(given?.messages)) throw new Error('Give a list of messages, or a request with "messages".');
  const all = [...membersOf(typed)];
  return {
    members: all.filter(({ name }) => PROMPT_FIELDS.includes(name)).map(({ text }) => text),
    ignored: all.map(({ name }) => name).filter((name) => !PROMPT_FIELDS.includes(name)),
  };
}
