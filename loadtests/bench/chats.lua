-- Posts the chats of `Load` in chat.py. The arguments are a file of its conversations, the number of the first
-- request, and the numbers of messages that a conversation starts and ends with.
dofile((debug.getinfo(1, "S").source:sub(2):gsub("chats.lua$", "bodies.lua")))

local NEXT = ',{"role":"assistant","content":"'
local conversations, sent, first, turns = {}

function init(args)
  wrk.headers["Content-Type"] = "application/json"
  for line in io.lines(args[1]) do
    local parts = {}
    for part in line:gmatch("[^\t]+") do parts[#parts + 1] = part end
    conversations[#conversations + 1] = parts
  end
  sent, first = tonumber(args[2]), tonumber(args[3])
  turns = (tonumber(args[4]) - first) / 2 + 1
end

function request()
  local index = sent % #conversations
  local step = math.floor(sent / #conversations) + index
  sent = sent + 1
  local stamp = string.format("%07d ", math.floor(step / turns) * #conversations + index)
  local body = table.concat(conversations[index + 1], stamp, 1, first + 2 * (step % turns) + 1)
  return wrk.format("POST", nil, nil, body:sub(1, -#NEXT - 1) .. "]}")
end
