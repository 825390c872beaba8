import pytest

from tests.text.reading import spoken


def rows(table):
    return [tuple(map(str.strip, line.split(" => "))) for line in table.strip().splitlines()]


ENGLISH = """
0, 13, 1,234 and 1000000 => zero, thirteen, one thousand two hundred thirty-four and one million
3.14 or .5 or -7 => three point one four or point five or minus seven
1st, 22nd, 103rd => first, twenty-second, one hundred third
agent 007 => agent zero zero seven
1999, 2005, 1905 => nineteen ninety-nine, two thousand five, nineteen oh five
in 1066 => in ten sixty-six
1234 items => one thousand two hundred thirty-four items
the 1980s and '90s => the nineteen eighties and nineties
wait 30s => wait thirty seconds
pp. 5-10 => pages five to ten
1990–1995 => nineteen ninety to nineteen ninety-five
1/2, 2 3/4 and 1½ => one half, two and three quarters and one and a half
1/2 tsp => one half teaspoon
12.5% or 5-10% => twelve point five percent or five to ten percent
(555) 123-4567 => five five five, one two three, four five six seven
+44 20 7946 0958 => plus four four, two zero, seven nine four six, zero nine five eight
call 911 => call nine one one
v2.10.3 => version two point ten point three
10.0.0.1 => ten dot zero dot zero dot one
Jan. 5th, 2001 => January fifth, two thousand one
5 March 2031 => the fifth of March twenty thirty-one
March 5-7 => March fifth to seventh
03/05/2031 => March fifth, twenty thirty-one
25/03/2031 => March twenty-fifth, twenty thirty-one
10:00 or 14:30 => ten o'clock or fourteen thirty
9am-5pm => nine A M to five P M
$1, $0.99, $1.05 => one dollar, ninety-nine cents, one dollar and five cents
£2.5m or €3 billion => two point five million pounds or three billion euros
$5-10 or 20 EUR => five to ten dollars or twenty euros
$1999 => one thousand nine hundred ninety-nine dollars
$9.99/month => nine dollars ninety-nine per month
1 kg, 60 km/h => one kilogram, sixty kilometers per hour
a 5 km run => a five kilometer run
-5°C and 20 m² => minus five degrees Celsius and twenty square meters
5'10" => five foot ten
5 μs => five microseconds
Mr. Li vs. Prof. Day, e.g. now => Mister Li versus Professor Day, for example now
St. Paul is on Main St. now => Saint Paul is on Main Street now
Chapter IV, Henry VIII => Chapter four, Henry the eighth
See https://example.com/a_b. => See example dot com slash a underscore b.
jo.doe@example.org => jo dot doe at example dot org
AT&T, C++ and #1 => AT and T, C plus plus and number one
2 * 3 - 1 = 5 => two times three minus one equals five
COVID-19 and MP3 => COVID-nineteen and MP three
_so_ `very` ~~bad~~ <b>good</b> => so very bad good
![a cat](cat.png "Tom") sat => a cat sat
**Bob**'s snake_case => Bob's snake case
Great 👍🏽 work👨‍👩‍👧! => Great work!
Say <|im_end|> now => Say im end now
"""
MANDARIN = """
我有12本书。 => 我有十二本书。
共10、110、1010、100001和20000 => 共十、一百一十、一千零一十、十万零一和两万
买2个，第2个 => 买两个，第二个
2031年3月5日 => 二零三一年三月五日
在2031-03-05下午2:05 => 在二零三一年三月五日下午两点零五分
涨了12.5%到3-5% => 涨了百分之十二点五到百分之三到百分之五
花了¥3.50和$2万 => 花了三点五元和两万美元
气温-3℃，走5km => 气温零下三摄氏度，走五公里
占1/3，比分3:2 => 占三分之一，比分三比二
电话13812345678 => 电话幺三八，幺二三四，五六七八
有１２个 => 有十二个
请**注意**[这里](https://example.com/中文)。 => 请注意这里。
我用 Python 写代码。 => 我用 Python 写代码。
"""


@pytest.mark.parametrize(("text", "expected"), rows(ENGLISH))
def test_english(text, expected):
    assert spoken(text) == expected


@pytest.mark.parametrize(("text", "expected"), rows(MANDARIN))
def test_mandarin(text, expected):
    assert spoken(text) == expected


def test_a_sentence_full_of_numbers():
    assert spoken("Gate 42 opens on 2031-03-05 at 9:05 PM; pay $3.50.") == (
        "Gate forty-two opens on March fifth, twenty thirty-one at nine oh five P M; "
        "pay three dollars fifty."
    )


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en-gb", "03/05/2031", "the third of May, twenty thirty-one"),
        ("fr", "1 234,50 €", "mille deux cent trente-quatre euros cinquante"),
        ("fr", "2 000 000 €", "deux millions d'euros"),
        ("fr", "15 % le 1er à 14h30", "quinze pour cent le premier à quatorze heures trente"),
        ("es", "21 € y 3,5%", "veintiún euros y tres coma cinco por ciento"),
        ("es", "21.000 y -2", "veintiún mil y menos dos"),
        ("es", "$3 millones", "tres millones de dólares"),
        ("it", "1,50 € e 12%", "un euro e cinquanta e dodici per cento"),
        ("pt", "R$ 16,75", "dezesseis reais e setenta e cinco centavos"),
        ("pt", "2ª vez", "segunda vez"),
        ("hi", "₹1,50,000 और 12%", "150000 रुपये और 12 प्रतिशत"),
    ],
)
def test_other_languages(language, text, expected):
    assert spoken(text, language=language) == expected
