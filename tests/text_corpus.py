"""Texts that are hard on the text transforms: many scripts, spaces, signs and repeats."""

import random

WORDS = """
    the and to that of with be have The WITH wıth This He It In But a b I x cat Cat
    dog's DOG'S can't won't they'll cannot gonna wanna more'n 'tis o'clock Mr. Dr.
    etc. e.g. U.S. J. 3. 3.14 1,000 12:30 lorem ipsum Lorem IPSUM ip-sum ıpſum ｌｏｒｅｍ
    snake_case well-known internationalization ΟΔΟΣ Σ İstanbul straße ẞ naïve café
    cafe\u0301 привет МИР 今日は ターミナル 。 한국어 〇 ٣ ﬁn K 😀 darn DARN darned heck no #tag 🖕
    ёж ЁЖ
""".split()  # noqa: SIM905
SIGNS = [*"...,,!?;:#{}()[]<>*-\"\"''`&$%@_/«»“”‘’—…\0", "...", "--", "''", ". . ."]
SPACES = [
    *" " * 30,
    *"\n\n\n\t\r\x0b\x85\xa0\u2003\u2028\u3000",
    "\n\n",
    "\r\n",
    "\n- ",
    "\n*",
    "...\n",
]
BAD_WORDS = ["darn", "heck no", "#tag", "🖕", "ёж", "internationalization", "e.g.", "今日は"]
EDGES = ["", " ", "\n", "\n\n\n", "a b", ".", "...", "-", "{}", "lorem ipsum", "Lorem,\n ip.sum é"]


def text(rng, words, signs):
    pieces = []
    for _ in range(rng.choice([1, 3, 10, 30, 120])):
        if pieces and rng.random() < 0.05:
            start = rng.randrange(len(pieces))
            pieces += pieces[start : start + rng.randrange(40)]
        pieces.append(rng.choice(words) if rng.random() < 0.97 else "lorem ipsum")
        while rng.random() < 0.25:
            pieces.append(rng.choice(signs))
        if rng.random() < 0.9:
            pieces.append(rng.choice(SPACES))
    return "".join(pieces)


def texts(count, seed=0):
    rng = random.Random(seed)
    plain = [[one for one in some if one.isascii()] for some in (WORDS, SIGNS)]
    made = [
        text(rng, WORDS, SIGNS) if i % 2 else text(rng, *plain).encode("ascii", "ignore").decode()
        for i in range(count)
    ]
    # Vector scans go by 64 bytes, so each sign is tried on both sides of a block's end.
    shifted = ["x" * size + " th...\n-darn {ips!um} lorem ipsum to be" for size in range(20, 66)]
    return EDGES + shifted + made
