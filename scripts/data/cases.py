"""Short model-written texts, each aimed at a place where tokenizers go wrong."""

EDGES = ["", " ", "q", "\n", "   both sides   ", "last blank ", " first blank"]
BLANKS = [
    "tab\tvertical\x0bfeed\x0cnext\x85line\u2028paragraph\u2029end",
    "no\xa0break\u202fnarrow\u3000wide\u1680ogham\u180emongolian\u200bzero",
    "units\x1c\x1d\x1e\x1fhere",
    "one  two   three    \t four  !  7",
    "a \n b\r\n\r\n  c\n\n\n\td\r \n",
    "};\n\n//\n/ x.\r\n",
]
WORDS = [
    "She'd've said they'RE sure it'S Tom's, I'M not, we'Ll see",
    "'tis 'sam' o'clock ''ll it’s it'ſ",
    "do not , is n't . ? we 've",
    "7 42 365 2048 86400 1234567890 3.14159 1,000,000 x86_64",
    "٤٥٦٧ ४५६७ ４５６７ ⅩⅣ ¾ 10³",
    "parseHTTPResponse XMLHttp iPhone ǅungla ABCdefGHI ʰAʰa",
    "snake_case-kebab.dot/slash\\back $5+3^2 `~|",
    "東京タワーは333mです。漢a字1かなカナー・龥龦",
]
MARKS = [
    "\u0301 starts, and \u0301floats",
    "o\u0302\u0323 o\u0323\u0302 ộ Å Å A\u030a",
    "क्षत्रिय สวัสดี مُحَمَّد",
    "\u1112\u1161\u11ab 한 ﬃ ㍿ ｶﾞ ㈱ ™ …",
    "İSTANBUL ΟΔΥΣΣΕΥΣ STRAẞE Ǆ",
    "z" + "\u0316\u0301" * 40,
    # Assigned in different versions of Unicode.
    "a\u08be b\U0001e4d0 c\U00010d4a d\U00016ea0 e\u1c89 1\U00011de0 \u2e4f\u32ff\U0001f16c\u1df9",
]
UNUSUAL = [
    "nul\0bell\x07escape\x1b[0m delete\x7f soft\xadhyphen",
    "\ufeffmark \ufffd replaced \ue000 private \U0010ffff",
    "👩🏽‍🚀🇳🇴 ❤️ 1️⃣ 🫩",
    "𓀀𒀀𐍈 𠮷野家 ᚠᚢᚦ",
    "▁ ▁▁marked▁ Ġbyte Ċ ##piece </w> <0x0A> <0xE2>",
]
ADDED = [
    "<s>a</s> <s> b </s><unk><pad>",
    "[CLS] a [MASK]b[SEP] [cls] [UNK][PAD]",
    "fill  <mask>  in<mask><mask> <extra_id_0><extra_id_10> <extra_id_100>",
    "<|endoftext|><|endoftext| <|im_start|>user\nhi<|im_end|>\n",
    "<|begin_of_text|> <|eot_id|>\n\n<<|eot_id|>>",
    "[INST] hi [/INST][TOOL_CALLS][REFERENCE_DOC_1]",
    "<｜begin▁of▁sentence｜><｜User｜>hi<think> <bos><|turn>x<turn|>",
]
RUNS = [
    *(unit * 333 for unit in ["a", " ", "\n", "9", "=", "ha", "語", "🙂"]),
    *("w" * length + " next" for length in (15, 16, 100, 101)),
    *("k" * length + "é語🙂'll  \n1234" for length in (61, 62, 63, 64, 127)),
    "Longer than the length that a file may store. " * 70,
]
TEXTS = EDGES + BLANKS + WORDS + MARKS + UNUSUAL + ADDED + RUNS
