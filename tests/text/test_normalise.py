import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.text.reading import segments_of, spoken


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
ROMAN_NUMERALS = """
IV => four
VI. => six.
Stage IV, Vol. III => Stage four, volume three
ACT I, Scene II => ACT one, Scene two
CHAPTER CIV => CHAPTER one hundred four
World War I was long => World War one was long
type I diabetes => type one diabetes
Super Bowl LVIII => Super Bowl fifty-eight
Rocky IV and Final Fantasy VII => Rocky four and Final Fantasy seven
Henry Ⅷ and Louis XIV's son => Henry the eighth and Louis the fourteenth's son
Elizabeth I => Elizabeth the first
Elizabeth I was queen => Elizabeth the first was queen
Henry Ford II => Henry Ford the second
(i) in MMXXIV, (ii) now => (one) in two thousand twenty-four, (two) now
an IV drip => an I V drip
Start IV fluids => Start I V fluids
for xi in x => for X I in x
"""
NOT_RANGES = """
1-800-FLOWERS => one, eight hundred, FLOWERS
Jan-15-2020 => January fifteenth, twenty twenty
15-Jan-2020 => January fifteenth, twenty twenty
MO 63101-1234 => Missouri six three one zero one, one two three four
192.168.1.1:8080 => one nine two dot one six eight dot one dot one port eighty eighty
x86-64 => x eighty-six sixty-four
a 30-60-90 plan => a thirty, sixty, ninety plan
64-6221541 => six four, six two two one five four one
Genesis 1:1 => Genesis one one
"""
RANGES = """
$1.5M-$2M => one point five million dollars to two million dollars
$1.50-$2.25 => one dollar fifty to two dollars twenty-five
1960s-80s => nineteen sixties to eighties
2005-06 => two thousand five to oh six
125-1500 => one hundred twenty-five to one thousand five hundred
Mon-Fri, Sat - Sun => Monday to Friday, Saturday to Sunday
1990-present => nineteen ninety to present
5-7 June => the fifth to the seventh of June
June-August => June to August
16:9 or a 1:10 ratio => sixteen to nine or a one to ten ratio
"""
SUFFIXES = """
1h 30m or 5m30s => one hour thirty minutes or five minutes thirty seconds
30m ago, 30m away => thirty minutes ago, thirty meters away
5m people => five million people
2s. 6d. => two shillings six pence.
\x1b[31mred\x1b[0m => red
£4 10s or 50p => four pounds ten shillings or fifty pence
00:05:32 => five minutes thirty-two seconds
The lap took 01:23.456. => The lap took one minute twenty-three point four five six seconds.
0:09.58 => nine point five eight seconds
1:02:03.5 => one hour two minutes three point five seconds
at 12:30:45.1Z => at twelve thirty and forty-five point one seconds UTC
9:05 a. m. sharp => nine oh five A M sharp
1s and 0s => ones and zeros
the 49ers => the forty-niners
100s of them => hundreds of them
in the low 70s => in the low seventies
"""
DATES = """
Your appointment is on 3/5. => Your appointment is on March fifth.
Friday, 3/14 => Friday, March fourteenth
by 12/25 => by December twenty-fifth
expires 12/26 => expires December twenty-six
since 03/2019 => since March twenty nineteen
on 3/4 of them => on three quarters of them
from 3/15 to 3/20 => from March fifteenth to March twentieth
multiply by 2/15 => multiply by two over fifteen
it is 1/13 => it is one over thirteen
the Sun, 93 million miles off => the Sun, ninety-three million miles off
384–322 BC => three eighty-four to three twenty-two BC
cut by 1/3 => cut by one third
rated 4/5 => rated four out of five
the fire of 1666 => the fire of sixteen sixty-six
a total of 1666 => a total of one thousand six hundred sixty-six
1850 calories => one thousand eight hundred fifty calories
the 1666 fire => the sixteen sixty-six fire
1497: Cabot lands => fourteen ninety-seven: Cabot lands
476 AD => four seventy-six AD
Sept. => September.
Sat, Jan 4 => Saturday, January fourth
"""
CODES = """
DC 20500 => D C two zero five zero zero
ending in 4242 => ending in four two four two
order #58213 => order number five eight two one three
the gate 250 m away => the gate two hundred fifty meters away
order 500 more => order five hundred more
room 1204, seat 23F => room twelve oh four, seat twenty-three F
HTTP 404 or a 503 error => HTTP four oh four or a five oh three error
401(k) or 401k => four oh one K or four oh one K
1080p => ten eighty P
Python 3.11 on Ubuntu 22.04 => Python three point eleven on Ubuntu twenty-two point oh four
an A380, flight UA 1549 => an A three eighty, flight UA fifteen forty-nine
1920x1080 => nineteen twenty by ten eighty
020 7946 0958 => zero two zero, seven nine four six, zero nine five eight
Text STOP to 22395 => Text STOP to two two three nine five
#FF99C0 => hash F F nine nine C zero
Godot 3.x => Godot three dot x
"""
ADDRESSES = """
1600 Pennsylvania Ave NW => sixteen hundred Pennsylvania Avenue Northwest
708 N 1st St, Apt 4B => seven oh eight North first Street, apartment four B
She lives on Elm Dr. => She lives on Elm Drive.
Ask Dr. Lee => Ask Doctor Lee
Visit St Paul => Visit Saint Paul
Hwy 101 => Highway one oh one
Austin, TX => Austin, Texas
Portland, OR 97201 => Portland, Oregon nine seven two zero one
Mme. Curie => Madame Curie
Roe v. Wade => Roe versus Wade
"""
AMOUNTS = """
a $2.3 billion deal => a two point three billion dollar deal
That's $20 cheaper => That's twenty dollars cheaper
the $5 that I owe => the five dollars that I owe
1 1/2 lbs or 1-1/2 cups => one and a half pounds or one and a half cups
3/4 cup => three quarters of a cup
1/2 tsp or ½ oz => half a teaspoon or half an ounce
1/4-inch slices => quarter inch slices
1/4th => one quarter
12" => twelve inches
a 9" x 13" pan => a nine inch by thirteen inch pan
the "Top 10" list => the "Top ten" list
$1/d or $5/user => one dollar per day or five dollars per user
5 mg/kg/day => five milligrams per kilogram per day
9.8 m/s² => nine point eight meters per second squared
350 F or 180C => three hundred fifty degrees Fahrenheit or one hundred eighty degrees Celsius
120/80 mmHg => one hundred twenty over eighty millimeters of mercury
₹1,50,000 => one hundred fifty thousand rupees
2,000,000,000,000,000,000 => two quintillion
4.6/5 => four point six out of five
4 g/24h => four grams per twenty-four hours
1 tablet q6h => one tablet every six hours
3 million km => three million kilometers
"""
FORMULAS = """
4x^2 + 6x - 24 => four X squared plus six X minus twenty-four
n = 2m + 1 => n equals two M plus one
(n-1) or UTC-8 => (n minus one) or UTC minus eight
6 × 10²³ or 10^-5 => six times ten to the power of twenty-three or ten to the power of minus five
Ca²⁺ ions => Ca two plus ions
3x faster => three times faster
Settings > General => Settings, General
"""
UNCHANGED = """
I
I told Elizabeth I was late.
James I need you.
Tell Mark I was late.
No. I was there.
It was Art. I knew him.
The Book I Read
At this stage I think so.
Malcolm X has a CD, a Type C cable and an XL shirt.
Jo Lee, MD, met Jan in the Sun.
Mon Dieu, they sang Ave Maria.
"""
KINDS = [
    ENGLISH, ROMAN_NUMERALS, NOT_RANGES, RANGES, SUFFIXES,
    DATES, CODES, ADDRESSES, AMOUNTS, FORMULAS,
]  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), [row for kind in KINDS for row in rows(kind)])
def test_english(text, expected):
    assert spoken(text) == expected
    assert segments_of(*text) == segments_of(text)


@pytest.mark.parametrize("text", UNCHANGED.strip().splitlines())
def test_words_that_only_resemble_numerals_or_short_forms_stay(text):
    assert spoken(text, language="en") == text


def test_the_numeral_i_is_a_heading_only_in_a_block_of_its_own():
    assert spoken("I\n\nI left.") == "one. I left."


def test_a_sentence_full_of_numbers():
    assert spoken("Gate 42 opens on 2031-03-05 at 9:05 PM; pay $3.50.") == (
        "Gate forty-two opens on March fifth, twenty thirty-one at nine oh five P M; "
        "pay three dollars fifty."
    )


def test_british_dates_have_the_day_first():
    assert spoken("03/05/2031", language="en-gb") == "the third of May, twenty thirty-one"
    assert spoken("due 3/5", language="en-gb") == "due the third of May"


FRAGMENTS = sorted(
    {part for kind in KINDS for text, _ in rows(kind) for part in re.findall(r"\d+|\w+|.", text)}
    - set("<[\x1b")
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.sampled_from(" 1/-.:"), max_size=16).map("".join))
def test_any_mix_of_these_is_read_in_words_however_it_is_fed(text):
    segments = segments_of(text, language="en")
    assert segments_of(*text, language="en") == segments
    assert not any(character.isdecimal() for segment in segments for character in segment.text)
