"""transformers' tables by model type: its tokenizer class, and its default length."""

_MODEL_TYPES = {
    "AlbertTokenizer": "albert yoso",
    "BertTokenizer": """
        align bark bert blip bros chinese_clip convbert distilbert electra ernie flava git grounding-dino
        layoutlm megatron-bert mm-grounding-dino nezha nomic_bert qdqbert realm retribert squeezebert tvp
        vilt visual_bert
    """,
    "CLIPTokenizer": "aimv2 clip clipseg groupvit omdet-turbo oneformer owlv2 owlvit sam3 sam3_video xclip",
    "CohereTokenizer": "aya_vision cohere cohere2",
    "EsmcTokenizer": "esmc esmfold2",
    "GPT2Tokenizer": """
        blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj hyperclovax_vision_v2 instructblip instructblipvideo
        jais2 opt phi starcoder2
    """,
    "GPTNeoXTokenizer": "falcon_mamba gpt_neox mamba mamba2 mpt olmo olmoe rwkv xlstm",
    "GemmaTokenizer": """
        diffusion_gemma gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma shieldgemma2
        t5gemma zaya
    """,
    "LasrTokenizer": "lasr_ctc lasr_encoder",
    "LlamaTokenizer": "idefics idefics2",
    "NllbTokenizer": "nllb nllb-moe",
    "NougatTokenizer": "nougat pp_formulanet",
    "ParakeetTokenizer": """
        granite_speech5_ctc nemotron3_5_asr nemotron_asr_streaming omniasr_ctc parakeet_ctc parakeet_rnnt
        parakeet_tdt
    """,
    "Qwen2Tokenizer": """
        audioflamingo3 colqwen2 cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl lighton_ocr
        llava_onevision1_5 moss_transcribe_diarize ovis2 qianfan_ocr qwen2 qwen2_5_omni qwen2_5_vl
        qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_asr qwen3_moe qwen3_next qwen3_omni_moe qwen3_vl
        qwen3_vl_moe vibevoice
    """,
    "Qwen3_5Tokenizer": """
        qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen4 qwen4_exp qwen4_moe qwen4_moe_text
        qwen4_text
    """,
    "RobertaTokenizer": """
        bart bridgetower clap data2vec-text ibert lilt longformer mega mra roberta roberta-prelayernorm
    """,
    "SeamlessM4TTokenizer": "seamless_m4t seamless_m4t_v2",
    "T5Tokenizer": "mt5 musicgen musicgen_melody switch_transformers t5",
    "TokenizersBackend": """
        EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 ernie4_5_moe
        flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image glmasr got_ocr2 gpt_bigcode
        gradium_phonon_tts granite granitemoe granitemoehybrid granitemoeshared h2ovl_chat hyperclovax
        hyperclovax_vlm internlm2 internlm3 iquestcoder jamba kimi_k25 kimi_linear kosmos-2 llava llava_next
        mimo_v2_flash minicpm3 minicpm_ocr minicpmv minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3
        mistral mistral3 mistral_large4 mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm
        nemotron nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl pegasus_x
        persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm step3_vl umt5 vipllava
        voxtral voxtral_realtime xlm-roberta-xl
    """,
    "Wav2Vec2CTCTokenizer": """
        data2vec-audio hubert unispeech unispeech-sat wav2vec2 wav2vec2-bert wav2vec2-conformer
    """,
    "XLMRobertaTokenizer": "gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod",
}
# The classes that serve one model type, without their suffix.
_SINGLES = """
    florence2:Bart barthez:Barthez bartpho:Bartpho bert-generation:BertGeneration bert-japanese:BertJapanese
    bertweet:Bertweet big_bird:BigBird biogpt:BioGpt blenderbot-small:BlenderbotSmall blenderbot:Blenderbot
    byt5:ByT5 ctrl:CTRL camembert:Camembert canine:Canine clvp:Clvp code_llama:CodeLlama cpmant:CpmAnt
    cpm:Cpm dpr:DPRQuestionEncoder deberta:Deberta deberta-v2:DebertaV2 dia:Dia ergo:Ergo esm:Esm fnet:FNet
    fsmt:FSMT flaubert:Flaubert funnel:Funnel gpt_neox_japanese:GPTNeoXJapanese gpt-sw3:GPTSw3
    herbert:Herbert led:LED layoutlmv2:LayoutLMv2 layoutlmv3:LayoutLMv3 layoutxlm:LayoutXLM luke:Luke
    lxmert:Lxmert m2m_100:M2M100 mbart50:MBart50 mbart:MBart mluke:MLuke mpnet:MPNet marian:Marian
    markuplm:MarkupLM mgp-str:Mgpstr mobilebert:MobileBert mvp:Mvp myt5:MyT5 openai-gpt:OpenAIGPT
    plbart:PLBart pegasus:Pegasus perceiver:Perceiver phobert:Phobert prophetnet:ProphetNet rag:Rag
    reformer:Reformer rembert:RemBert roc_bert:RoCBert roformer:RoFormer siglip2:Siglip2 siglip:Siglip
    speech_to_text:Speech2Text speecht5:SpeechT5 splinter:Splinter tapas:Tapas tipsv2:Tipsv2 udop:Udop
    videoprism:VideoPrism vits:Vits wav2vec2_phoneme:Wav2Vec2PhonemeCTC whisper:Whisper xglm:XGLM xlm:XLM
    xlnet:XLNet
"""
REGISTERED = {model_type: name for name, types in _MODEL_TYPES.items() for model_type in types.split()} | {
    pair.partition(":")[0]: pair.partition(":")[2] + "Tokenizer" for pair in _SINGLES.split()
}
# The classes that only a config can name.
_UNREGISTERED = """
    CodeGen ConvBert DPRContextEncoder DPRReader DistilBert FastSpeech2Conformer Parakeet
    Pop2Piano Wav2Vec2CTC
"""
EXISTING = {
    *REGISTERED.values(),
    *(f"{name}Tokenizer" for name in _UNREGISTERED.split()),
    *("BertTokenizerLegacy", "MistralCommonBackend", "SentencePieceBackend"),
}

# What transformers presumes where config.json has no max_position_embeddings, for the types that vLLM runs.
_POSITIONS = {
    64: "siglip siglip_text_model",
    77: "clip clip_text_model",
    512: "bert ernie roberta xlm-roberta",
    1024: "bart canary canary_decoder cohere_asr florence2 mbart",
    2048: """
        aria aria_text blip-2 deepseek_v2 dots1 exaone4 exaone4_5 exaone_moe falcon gpt_neox granite
        granite4_vision granite4_vision_text granite_speech granite_speech_plus granitemoe granitemoe_swa
        granitemoehybrid granitemoeshared hrm_text hunyuan_v1_dense hunyuan_v1_moe hunyuan_vl
        hunyuan_vl_text hyperclovax idefics3 llama llava llava_next llava_next_video nomic_bert olmo olmo2
        olmo3 opt phi smolvlm
    """,
    4096: """
        arcee chameleon deepseek_v3 exaone flex_olmo nemotron nemotron_h nemotron_h_omni olmoe phi3
        sarvam_mla stablelm starcoder2 zamba2
    """,
    8192: """
        aya_vision beam cohere cohere2 cohere2_moe cohere2_vision cohere_compass cohere_compass_text
        colmodernvbert colpali dory falcon_h1 gemma gemma2 glmasr granite_swa gte jais2 modernbert
        modernbert-decoder modernvbert omniasr paligemma vaultgemma
    """,
    9216: "emu3 emu3_text_model",
    16384: "afmoe fuyu persimmon",
    32768: """
        audioflamingo3 axk1 gemma3n gemma3n_text glm4v glm4v_text granite_docling granite_docling_text
        internlm3 internvl llava_onevision minicpm3 minicpm_ocr minicpmv4_6 minicpmv4_7 musicflamingo
        param2moe qianfan_ocr qwen2 qwen2_5_omni_text qwen2_5_omni_thinker qwen2_5_vl qwen2_5_vl_text
        qwen2_audio qwen2_moe qwen2_vl qwen2_vl_text qwen3 qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen3_5_text
        qwen3_moe qwen3_next qwen3_omni_moe_text qwen3_omni_moe_thinker qwen4_exp qwen4_exp_text smollm3
        ultrabert ultravbert vibevoice_asr
    """,
    36864: "molmo2 molmo2_text",
    65536: "apertus glm4v_moe glm4v_moe_text olmo_hybrid qwen3_asr",
    128000: """
        lfm2 lfm2_moe lfm2_vl lfm3 lfm3_vl qwen3_vl qwen3_vl_moe qwen3_vl_moe_text qwen3_vl_text step3p5
        step3p7
    """,
    131072: """
        cosmos3_edge cosmos3_edge_text cwm diffusion_gemma diffusion_gemma_text ernie4_5 ernie4_5_moe
        ernie4_5_vl_moe ernie4_5_vl_moe_text gemma3 gemma3_text gemma4 gemma4_text glm glm4 glm4_moe glm_ocr
        glm_ocr_text gpt_oss hy_v3 inkling_mm_model inkling_text iquestcoder laguna llama4 llama4_text
        longcat_flash mellum mimo_v2_flash minimax mistral mistral3 mixtral mllama mllama_text_model
        moss_transcribe_diarize muse_glimmer muse_glimmer_assistant muse_glimmer_text openai_privacy_filter
        paddleocr_vl paddleocr_vl_text phi4_multimodal sarvam_moe shieldgemma2 voxtral youtu zaya
    """,
    163840: "deepseek_v32",
    196608: "minimax_m2",
    202752: "glm4_moe_lite glm_moe_dsa",
    262144: """
        bamba embedding_gemma2 embedding_gemma2_text flint gemma4_unified gemma4_unified_text hy_v4 hy_v4_vl
        hy_v4_vl_text jamba kolibri1 ministral3 nemo_speechlm
    """,
    524288: "dots3_note dots3_note_text minimax_m3_vl minimax_m3_vl_text seed_oss",
    1048576: """
        deepseek_v4 glm5_next glm5_next_text inkling2 inkling2_loop inkling2_loop_text inkling2_text
        muse_spark muse_spark_text
    """,
}
DEFAULT_POSITIONS = {model_type: count for count, types in _POSITIONS.items() for model_type in types.split()}
