# The rules of `training.rewrites: everyday`. docs/training.md explains their keys.
rules:
  # Numbers and names come through as stand-ins, wherever they stand. These rules fit any pair.
  - source: '(?<!\S)(?P<word>\S*\d\S*)(?<![.,;:!?])(?!\S)'
    becomes: '{number}'
    share: 0.005
    targets: {any: {'⟨\S*\d\w*⟩': '{number}'}}
  - source: &any-word '(?<!\S)(?P<word>[^\W\d]{3,})(?!\S)'
    becomes: '{number}'
    share: 0.005
    targets: {any: {'⟨\w+⟩': '{number}'}}
  - source: *any-word
    becomes: '{name}'
    share: 0.008
    targets: {any: {'⟨\w+⟩': '{name}'}}
  - source: *any-word
    becomes: '{name} {name}'
    share: 0.003
    targets: {any: {'⟨\w+⟩': '{name} {name}'}}

  # "317 dogs run", "Anna runs", "Mr. Smith runs", "in Oslo"
  - language: en
    source: '(?i)(?<!\S)(?P<word>two|three|four|five|six|seven|eight|nine|ten)(?!\S)'
    becomes: '{number}'
    share: 0.006
    targets: {any: {'⟨\w+⟩': '{number}'}}
  - language: en
    source: &person '(?i)^(a|the) (?P<word>man|woman|boy|girl|child|lady|guy)(?= (is|\w+s|and) )'
    becomes: '{name}'
    share: 0.005
    targets: {any: {'^(\S+ )?⟨\w+⟩': '{name}'}}
  - language: en
    source: *person
    becomes: '{name} {name}'
    share: 0.003
    targets: {any: {'^(\S+ )?⟨\w+⟩': '{name} {name}'}}
  - language: en
    source: '(?<= in )(a|the) (?P<word>park|city|field|restaurant|forest|kitchen|room|store|market|gym)(?= [.,]|$)'
    becomes: '{name}'
    share: 0.002
    targets:
      de: {'(im|in \w+|auf \w+) ⟨\w+⟩': 'in {name}'}
      fr: {'(dans \w+|en) ⟨\w+⟩': 'à {name}'}
      cs: {'(ve?|na) ⟨\w+⟩': 'v {name}'}

  # "is not running", "does not run", "do not run"
  - language: en
    source: '^(?P<before>(?!.*\b(who|that|while|as|there)\b)[^,]* (is|are)) (?P<word>\w+ing)(?!\S)'
    becomes: ['\g<before> not \g<word>', '\g<before> not \g<word>', "\\g<before>n't \\g<word>"]
    share: 0.016
    targets: &not
      de:
        '^([^,]*)⟨(\w+[tn])⟩( sich)? ein(e|en)? (?!paar)': '\1\2\3 kein\4 '
        '^([^,]*)⟨(\w+[tn])⟩( sich)?': '\1\2\3 nicht'
      fr:
        '\b(est|sont) (en train d\S+ (?:s\S+ )?)?⟨(\w+)⟩': 'ne \1 pas \2\3'
        '(\bse |\bs&apos; )?⟨(\w*(?:e|ent|ont|[^n]t|d))⟩': 'ne \1\2 pas'
        '\bne ([aeéèiouh])': "n'\\1"
        '(?<!est)(?<!sont) pas (?:une?|des|du|de la) ': ' pas de '
        ? &de-before-vowel '\bpas de ([aeéèiouh])'
        : "pas d'\\1"
      cs:
        '\b(má|mají) na ⟨sobě⟩': 'ne\1 na sobě'
        '⟨(?!\w*[íu]cí⟩)(\w+(?:á|í|e|ou))⟩': 'ne\1'
  - language: en
    source: &third-person '^(?P<before>(?!.*\b(who|that|while|as)\b)[^,]*\b(man|woman|boy|girl|dog|child|person|baby|player|lady|guy|cat|he|she|shirt|jacket)) (?P<word>(?P<stem>\w{2,}?(?:ch|sh|ss|[^aiu](?<!ie)(?<!che)(?<!she)(?<!oe)))(?:(?<=ch)e|(?<=sh)e|(?<=ss)e)?s)(?!\S)'
    becomes: ['\g<before> does not \g<stem>', "\\g<before> doesn't \\g<stem>"]
    share: 0.01
    targets: *not
  - language: en
    source: '^(?P<before>(?!.*\b(who|that|while|as)\b)[^,]*\b(men|women|boys|girls|dogs|children|people|kids|players|they)) (?P<word>play|run|walk|sit|stand|look|ride|wear|jump|watch|work|dance|talk|smile|eat|wait|hold|swim|pose|enjoy)(?!\S)'
    becomes: ['\g<before> do not \g<word>', "\\g<before> don't \\g<word>"]
    share: 0.005
    targets: *not

  # "never runs", "nobody is running"
  - language: en
    source: *third-person
    becomes: '\g<before> never \g<word>'
    share: 0.003
    targets:
      de: {'^([^,]*)⟨(\w+t)⟩( sich)?': '\1\2\3 nie'}
      fr: {'(\bse |\bs&apos; )?⟨(\w*(?:e|[^n]t|d))⟩': 'ne \1\2 jamais', '\bne ([aeéèiouh])': "n'\\1"}
      cs: {'⟨(?!\w*[íu]cí⟩)(\w+[áíe])⟩': 'nikdy ne\1'}
  - language: en
    source: '(?i)^(a man|a person|someone|a woman) is (?P<word>\w+ing)(?!\S)'
    becomes: ['nobody is \g<word>', 'no one is \g<word>']
    share: 0.003
    targets:
      de: {'^(\w+ )?\w+ ⟨(\w+t)⟩': 'niemand \2'}
      fr: {'^\S+ \w+ (se |s&apos; )?⟨(\w*(?:e|[^n]t|d))⟩': 'personne ne \1\2', '\bne ([aeéèiouh])': "n'\\1"}
      cs: {'^\w+ (s[ei] )?⟨(?!\w*[íu]cí⟩)(\w+[áíe])⟩': 'nikdo \1ne\2'}

  # "is not happy", "has no hat", "there is no dog"
  - language: en
    source: '^(?P<before>(?!.*\b(who|that|while|as|there)\b)[^,]* (is|are))(?= (?!\w+ing\b))'
    becomes: ['\g<before> not', '\g<before> not', "\\g<before>n't"]
    share: 0.006
    targets:
      de: {'^⟨⟩([^,]*? (?:ist|sind)) ein(e|en)? ': '\1 kein\2 ', '^⟨⟩([^,]*? (?:ist|sind|wird|werden)) ': '\1 nicht '}
      fr: {'^⟨⟩([^,]*?) est ': "\\1 n'est pas ", '^⟨⟩([^,]*?) sont ': '\1 ne sont pas '}
      cs: {'^⟨⟩([^,]*?) je ': '\1 není ', '^⟨⟩([^,]*?) jsou ': '\1 nejsou '}
  - language: en
    source: '^(?P<before>[^,]*) has an? '
    becomes: ['\g<before> has no ', '\g<before> does not have a ']
    share: 0.002
    targets:
      de: {'^⟨⟩([^,]*? (?:hat|trägt)) ein(e|en)? ': '\1 kein\2 '}
      fr: {'^⟨⟩([^,]*?) a une? ': "\\1 n'a pas de ", *de-before-vowel : "pas d'\\1"}
      cs: {'^⟨⟩([^,]*?) má ': '\1 nemá '}
  - language: en
    source: '(?i)^there (is|are) (an?|two|three|four|several|some) (?!lot|few)'
    becomes: 'there \1 no '
    share: 0.003
    targets:
      de: {'^⟨⟩(.*?)\b(?:zwei|drei|vier|viele|mehrere|einige) ': '\1keine ', '^⟨⟩(.*?)\bein(e|en)? ': '\1kein\2 '}
      fr: {'^⟨⟩il y a (?:une?|deux|trois|quatre|plusieurs|des|beaucoup de) ': "il n'y a pas de ", *de-before-vowel : "pas d'\\1"}
      cs: {'^⟨⟩(.*?)\bje ': '\1není ', '^⟨⟩(.*?)\bjsou (?:(?:zde|tu|tam) )?(?:dva|dvě|tři|čtyři) ': '\1nejsou žádní '}
