"""Numbers, signs and units in the languages other than English."""

import pytest

from tests.text.reading import MORE_LANGUAGES, segments_of, spoken

CASES = """
zh 我有12本书。 => 我有十二本书。
zh 共10、110、1010、100001和20000 => 共十、一百一十、一千零一十、十万零一和两万
zh 买2个，第2个 => 买两个，第二个
zh 買2個，撥打119 => 買两個，撥打幺幺九
zh 2031年3月5日 => 二零三一年三月五日
zh 在2031-03-05下午2:05 => 在二零三一年三月五日下午两点零五分
zh 涨了12.5%到3-5% => 涨了百分之十二点五到百分之三到百分之五
zh 花了¥3.50和$2万 => 花了三点五元和两万美元
zh 气温-3℃，走5km => 气温零下三摄氏度，走五公里
zh 占1/3，比分3:2 => 占三分之一，比分三比二
zh 电话13812345678 => 电话幺三八，幺二三四，五六七八
zh 有１２个 => 有十二个
zh 请**注意**[这里](https://example.com/中文)。 => 请注意这里。
zh 我用 Python 写代码。 => 我用 Python 写代码。
zh 用时01:23.456 => 用时一分二十三点四五六秒
zh 打119 => 打幺幺九
zh 请拨110或12345热线 => 请拨幺幺零或幺二三四五热线
zh 打了120分，叫了110个人 => 打了一百二十分，叫了一百一十个人
zh 血糖＜6.1mmol/L => 血糖小于六点一毫摩尔每升
zh 120mmHg => 一百二十毫米汞柱
zh 血压120/80mmHg，心率60次/分 => 血压一百二十比八十毫米汞柱，心率六十次每分
zh 剂量≧5mg/kg/d => 剂量大于等于五毫克每公斤每天
zh 时速60km/h，8元/kg => 时速六十公里每小时，八元每公斤
fr 1 234,50 € => mille deux cent trente-quatre euros cinquante
fr 2 000 000 € => deux millions d'euros
fr 15 % le 1er à 14h30 => quinze pour cent le premier à quatorze heures trente
fr Il est 14:00. => Il est quatorze heures.
fr à 1:05 ou 21 h => à une heure cinq ou vingt et une heures
fr Louis XIV, François Ier et le XIXe => Louis quatorze, François premier et le dix-neuvième
es Carlos V, Isabel II y el siglo XX => Carlos quinto, Isabel segunda y el siglo veinte
es rayos X y Malcolm X => rayos X y Malcolm X
it I libri del XX secolo, capitolo IV => I libri del ventesimo secolo, capitolo quattro
fr le 18e => le dix-huitième
fr 21 personnes, 21 ans et 1 fois => vingt et une personnes, vingt et un ans et une fois
fr -1 °C à 90 km/h => moins un degré Celsius à quatre-vingt-dix kilomètres heure
fr à 20 l'an passé => à vingt l'an passé
es 21 € y 3,5% => veintiún euros y tres coma cinco por ciento
es 21.000 y -2 => veintiún mil y menos dos
es $3 millones => tres millones de dólares
es Tengo 21 años => Tengo veintiún años
es 21 personas, 200 páginas y 1 día => veintiuna personas, doscientas páginas y un día
es el 21 de mayo, el capítulo 1 trata => el veintiuno de mayo, el capítulo uno trata
es en 2021 muchos => en dos mil veintiuno muchos
es 20 °C y 1,5 kg => veinte grados Celsius y uno coma cinco kilos
es a la 1:00 o a las 14:30 h => a la una o a las catorce y treinta
it 1,50 € e 12% => un euro e cinquanta e dodici per cento
it alle 14:30, 1 volta e 1 km => alle quattordici e trenta, una volta e un chilometro
pt R$ 16,75 => dezesseis reais e setenta e cinco centavos
pt às 2 da tarde => às duas da tarde
pt 2ª vez => segunda vez
pt 2 pessoas, 2 dias e 200 g => duas pessoas, dois dias e duzentos gramas
pt às 2h ou 14:15 => às duas horas ou catorze e quinze
hi ₹1,50,000 और 12% => 150000 रुपये और 12 प्रतिशत
hi 10:00 बजे 20 °C => 10 बजे 20 डिग्री सेल्सियस
ja 2031/03/05の9:05に => 2031年3月5日の9時5分に
ja ¥1,200と$5です => 1,200円と5ドルです
ja 記録は1:02:03.4です => 記録は1時間2分3.4秒です
ja 3〜5kmで-2℃ => 3から5キロメートルでマイナス2度
ja 03-1234-5678まで => 03-1234-5678まで
"""


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_reading(case):
    language, text, expected = case[:2], *case[3:].split(" => ")
    options = {"language": language, "languages": MORE_LANGUAGES}
    assert spoken(text, **options) == expected
    assert segments_of(*text, **options) == segments_of(text, **options)
