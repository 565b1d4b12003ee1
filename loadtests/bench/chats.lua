-- Posts the chats of `Load` in chat.py. The arguments are a file of its messages, the number of the first request,
-- and the numbers of messages that a conversation starts and ends with.
dofile((debug.getinfo(1, "S").source:sub(2):gsub("chats.lua$", "bodies.lua")))

local STAMP_SIZE = 10
-- For each conversation: its text cut where the stamps go, and for each number of messages where a body ends.
local conversations, sent, first, turns, stagger = {}

function init(args)
  local last, lines = tonumber(args[4]), io.lines(args[1])
  sent, first = tonumber(args[2]), tonumber(args[3])
  local head, parts, ends, size = lines()
  for line in lines do
    if not ends or #ends == last then
      parts, ends, size = {head}, {}, #head
      conversations[#conversations + 1] = {parts = parts, ends = ends}
    end
    parts[#parts] = parts[#parts] .. line:match("^[^\t]*")
    size = size + #line
    for part in line:gmatch("\t([^\t]*)") do
      parts[#parts + 1], size = part, size + STAMP_SIZE - 1
    end
    ends[#ends + 1] = {count = #parts, tail = parts[#parts] .. "]}", size = size + 2}
  end
  turns = (last - first) / 2 + 1
  stagger = math.ceil(turns / #conversations)
end

-- The request is copied only once, since wrk shares the cores with the server.
function request()
  local index = sent % #conversations
  local step = math.floor(sent / #conversations) + index * stagger
  sent = sent + 1
  local parts = conversations[index + 1].parts
  local ending = conversations[index + 1].ends[first + 2 * (step % turns)]
  local start, cut = parts[1], parts[ending.count]
  parts[1] = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: " .. wrk.headers["Host"]
    .. "\r\nContent-Type: application/json\r\nContent-Length: " .. ending.size .. "\r\n\r\n" .. start
  parts[ending.count] = ending.tail
  local stamp = string.format("%09d ", math.floor(step / turns) * #conversations + index)
  local whole = table.concat(parts, stamp, 1, ending.count)
  parts[1], parts[ending.count] = start, cut
  return whole
end
