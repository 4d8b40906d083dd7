format_version: 1
title: The Light at Gannet Rock
start: ferry
max_steps: 100
passages:
  # The harbour
  ferry:
    text: >-
      The last ferry leaves you on the quay at Skerry Haven with one suitcase and a telegram.
      It is from your aunt Maud, who keeps the lighthouse on Gannet Rock. LAMP DEAD, it says.
      ANKLE WORSE. HERRING FLEET HOME TONIGHT. COME.
    choices:
      - {text: Walk along the quay., to: quay}
      - {text: Hail the ferry and go back to the city., to: city}
  quay:
    text: >-
      Gulls quarrel over the fish crates on the quay. A mile out to sea the lighthouse stands
      dark on its rock. Behind you are an inn, a market, and a lane that climbs to the moor.
    choices:
      - {text: Step into the inn., to: inn}
      - {text: Look round the market., to: market}
      - {text: Take the lane to the moor., to: lane}
      - {text: Go down to the boats., to: slipway}
      - {text: Sit and watch the gulls., to: gulls}
  gulls:
    text: >-
      A gull lands on a bollard, looks you up and down, and steals half a mackerel from a
      smaller gull. The tide creeps up the harbour wall. None of this lights a lighthouse.
    choices:
      - {text: Stand up and stretch., to: quay}
      - {text: Offer the gull your sandwich., to: mobbed}
  mobbed:
    text: >-
      Word spreads among the gulls at once. When the wings clear you have lost the sandwich,
      your hat and a good part of your dignity.
    reward: -1
    choices:
      - {text: Brush off the feathers., to: quay}

  # The inn
  inn:
    text: >-
      The Drowned Bell smells of peat smoke, ale and onion soup. The landlady polishes a tankard.
      By the fire a fiddler is tuning, and three old men are cheating each other at cards.
    choices:
      - {text: Ask the landlady about Maud., to: landlady}
      - {text: Join the card game., to: cards}
      - {text: Listen to the fiddler., to: fiddler}
      - {text: Leave the inn., to: quay}
  landlady:
    text: >-
      "Maud's lamp? Dry as a biscuit," says the landlady, setting down the tankard. "The oil boat
      never came. Try the chandler in the market, or the beekeeper on the moor. And have some
      soup, you look like a wet sock."
    choices:
      - {text: Eat a bowl of soup., to: soup}
      - {text: Thank her and go., to: quay}
  soup:
    text: >-
      The soup is thick enough to stand the spoon in. The landlady brings bread, then ale, then
      mentions that the room above the fire has a feather bed.
    choices:
      - {text: Lie down for just five minutes., to: overslept}
      - {text: Push back the bowl., to: inn}
  cards:
    text: >-
      The old men make room at the table. The game is called Widow's Whist, and nobody will tell
      you the rules. The dealer shuffles the cards and raises an eyebrow at your purse.
    choices:
      - {text: Bet on your hand., to: {cards_won: 0.2, cards_lost: 0.8}}
      - {text: Fold and step away., to: inn}
  cards_won:
    text: >-
      You lay down your cards and the table groans. Apparently you have won. Your prize is a
      pickled egg and the lasting suspicion of the dealer.
    choices:
      - {text: Play another hand., to: cards}
      - {text: Quit while you are ahead., to: inn}
  cards_lost:
    text: >-
      The dealer turns over five queens. The other players nod gravely, and your coins travel
      across the table to buy the next round of ale.
    reward: -2
    choices:
      - {text: Play another hand., to: cards}
      - {text: Accuse the dealer of cheating., to: {brawl: 0.6, inn: 0.4}}
      - {text: Fold and step away., to: inn}
  fiddler:
    text: >-
      The fiddler sings an old pilot's rhyme, and the whole inn thumps the tables in time. "When
      the bell rings, keep by the cliff. When the seals sing, keep by the reef."
    choices:
      - {text: Get up and dance., to: dance}
      - {text: Clap and wander off., to: inn}
  dance:
    text: >-
      One reel becomes four. The fiddler plays faster, the landlady joins in, and someone puts a
      tankard of ale in each of your hands.
    choices:
      - {text: Drain both tankards., to: overslept}
      - {text: Slip out for some air., to: quay}

  # The market
  market:
    text: >-
      The market is packing up. A baker is selling off her last buns, a tinker rattles his pans,
      and a candle still burns in the window of the chandler's shop.
    choices:
      - {text: Visit the chandler., to: chandler, unless: fuel}
      - {text: Stop at the baker's stall., to: baker}
      - {text: See what the tinker sells., to: tinker, unless: fuel}
      - {text: Head for the waterfront., to: quay}
  baker:
    text: >-
      "Maud's family? Then put your purse away." The baker wraps a saffron bun in paper. "The
      chandler will want a wicked price for his oil. Haggle. He respects it, some days."
    choices:
      - {text: Eat the bun among the stalls., to: market}
  tinker:
    text: >-
      The tinker draws a green bottle from under his stall. "Patent Miracle Lamp Spirit," he
      whispers. "One penny. Burns brighter than the sun." He has no eyebrows.
    choices:
      - {text: Buy the green bottle., to: bottle}
      - {text: Back away politely., to: market}
  bottle:
    text: >-
      The bottle is warm, and it ticks. The tinker pockets your penny and packs his stall with
      remarkable speed.
    choices:
      - {text: Test a drop with a match., to: explosion}
      - {text: Sink it in the horse trough., to: market}
  chandler:
    text: >-
      The chandler's shop is hung with rope, tar and lanterns. He has one can of lamp oil left,
      and on hearing who needs it he rubs out the price and chalks up a bigger one.
    choices:
      - {text: Pay what he asks., to: paid, sets: fuel}
      - {text: Haggle over the price., to: {bargain: 0.6, offended: 0.4}, unless: haggled, sets: haggled}
      - {text: Grab the can and run., to: chase}
      - {text: Leave the shop., to: market}
  paid:
    text: >-
      You count out coins until your purse is nearly flat. The chandler bites each one, then
      slides the can of oil across the counter.
    reward: -5
    choices:
      - {text: Carry the oil to the boats., to: slipway}
  bargain:
    text: >-
      You mention that the fleet buys all his rope, and will buy less from the bottom of the sea.
      The chandler thinks, sighs, and rubs out the price altogether.
    choices:
      - {text: Shake his hand and take the oil., to: slipway, sets: fuel}
      - {text: Demand a free lantern as well., to: offended}
  offended:
    text: >-
      The chandler turns the colour of red lead. "The price," he says, tapping the counter, "is
      the price." A customer in the doorway tuts at you.
    choices:
      - {text: Apologise., to: chandler}
      - {text: Storm out., to: market}
  chase:
    text: >-
      "Thief!" You dash between the market stalls with the oil can banging against your knees.
      A whistle blows. The constable is old, but he knows every short cut.
    choices:
      - {text: Dive down the alley., to: {gaol: 0.7, escaped: 0.3}, sets: fuel}
      - {text: Give yourself up., to: gaol}
  escaped:
    text: >-
      You crouch behind a barrel until the constable's boots go by. You have the oil, and a
      reputation that will outlive you.
    reward: -3
    choices:
      - {text: Creep down to the water., to: slipway}

  # The moor
  lane:
    text: >-
      The lane climbs between stone walls and gives out in heather. Sheep watch you from the
      bracken. A path winds round the hill to a cottage; the straight way lies across a bog.
    choices:
      - {text: Follow the winding path., to: stones}
      - {text: Cut across the bog., to: {cottage: 0.5, bog: 0.5}}
      - {text: Turn back to the village., to: quay}
  stones:
    text: >-
      The path passes a ring of standing stones, grey with lichen. A curlew calls over the
      heather. A large ram stands in the middle of the path as if he had bought it.
    choices:
      - {text: Wait for the ram to move., to: {cottage: 0.7, stones: 0.3}}
      - {text: Shove the ram aside., to: butted}
      - {text: Explore the stone circle., to: mist}
  butted:
    text: >-
      The ram takes three steps back, which you mistake for surrender. You land in the bracken
      some way down the hill.
    reward: -2
    choices:
      - {text: Pick yourself up., to: lane}
  mist:
    text: >-
      Mist slides over the moor. You count nine stones, then eleven. The path has gone, and a
      small blue light is bobbing away across the heather.
    choices:
      - {text: Follow the blue light., to: {lost: 0.7, bog: 0.3}}
      - {text: Walk towards the sound of sheep., to: {lane: 0.6, mist: 0.4}}
  bog:
    text: >-
      The bright green moss turns out to be a lid. You are up to your waist in cold black peat,
      and the bog is in no hurry.
    reward: -3
    choices:
      - {text: Lean back and paddle slowly., to: lane}
      - {text: Kick and struggle., to: {lost: 0.6, lane: 0.4}}
  cottage:
    text: >-
      Twelve straw hives hum behind the cottage wall. The beekeeper lifts her veil. "Lamp oil? I
      have a keg of seed oil and you're welcome to it, if you'll help me fetch that swarm out of
      the apple tree."
    choices:
      - {text: Agree to fetch the swarm., to: swarm, unless: fuel}
      - {text: Poke a hive to see what happens., to: hive}
      - {text: Walk back down the hill., to: lane}
  hive:
    text: What happens is bees. The beekeeper watches you run three times round the garden.
    reward: -3
    choices:
      - {text: Dunk your head in the rain barrel., to: cottage}
  swarm:
    text: >-
      The swarm hangs from an apple branch like a warm brown beard. The beekeeper holds out a
      straw basket. On the garden bench lies a smoker, gently smouldering.
    choices:
      - {text: Puff smoke over the bees., to: {hived: 0.8, stung: 0.2}}
      - {text: Shake the branch hard., to: {hived: 0.2, stung: 0.8}}
      - {text: Think better of it., to: cottage}
  stung:
    text: >-
      The bees take it personally. Your ear swells to the size of an apple while the swarm
      settles back on its branch.
    reward: -2
    choices:
      - {text: Try the bees again., to: swarm}
      - {text: Flee down to the village., to: quay}
  hived:
    text: >-
      The swarm drops into the basket with a sound like a sigh. The beekeeper rolls out the keg
      of oil and lends you a barrow. "Tell Maud the honey was good this year."
    choices:
      - {text: Wheel the keg to the boats., to: slipway, sets: fuel}
      - {text: Stay for tea and honey., to: apprentice}

  # The crossing
  slipway:
    text: >-
      Two boats lie on the slipway: a stout rowing skiff, and a racing dinghy with a patched sail.
      The wind is rising, and a bank of fog is rolling in from the sea.
    choices:
      - {text: Load the oil and row the skiff., to: {bell: 0.5, seals: 0.5}, requires: fuel}
      - {text: Load the oil and sail the dinghy., to: sail, requires: fuel}
      - {text: Row out empty-handed., to: no_oil, unless: fuel}
      - {text: Swim for it., to: swim}
      - {text: Climb back to the quay., to: quay}
  swim:
    text: >-
      The sea is so cold that it feels like being hit with a plank. After twenty strokes the
      lighthouse is no nearer and the tide has taken an interest in you.
    reward: -1
    choices:
      - {text: Keep swimming., to: adrift}
      - {text: Splash back to shore., to: slipway}
  sail:
    text: >-
      The dinghy leaps over the waves with spray flying from her bow. Then a squall comes across
      the water, black as a slate, and the mast begins to creak.
    choices:
      - {text: Hold on under full sail., to: {landing: 0.35, wrecked: 0.65}}
      - {text: Drop the sail and drift., to: {slipway: 0.6, adrift: 0.4}}
  # What is heard here decides the channel, three passages on.
  bell:
    text: >-
      You pull past the harbour mouth. Somewhere to the north a bell buoy is ringing, slow and
      loud, as it does only on the flood tide.
    choices:
      - {text: Row on., to: fog, sets: flood}
  seals:
    text: >-
      You pull past the harbour mouth. Somewhere to the south the seals are singing on the
      sandbank, which lies bare only on the ebb.
    choices:
      - {text: Row on., to: fog}
  fog:
    text: >-
      Fog closes over the skiff and swallows every sound. There is only grey water, the drip of
      the oars, and the oil sloshing at your feet.
    choices:
      - {text: Keep a steady stroke., to: swell}
      - {text: Ship the oars and shout for help., to: adrift}
  swell:
    text: >-
      A long swell lifts the boat and sets it down. A wave slops over the bow. Ahead, something
      huge and dark is taking shape above the water.
    choices:
      - {text: Bail and pull towards it., to: channels}
  channels:
    text: >-
      Gannet Rock looms out of the fog. Two channels lead to the landing, one under the cliff and
      one along the reef. The tide makes one of them a millrace, and from here they look alike.
    choices:
      - {text: Keep by the cliff., to: landing, requires: flood}
      - {text: Keep by the cliff., to: millrace, unless: flood}
      - {text: Keep by the reef., to: millrace, requires: flood}
      - {text: Keep by the reef., to: landing, unless: flood}
  millrace:
    text: >-
      The current seizes the skiff and spins it like a leaf. White water roars on the rocks ahead,
      and one oar is already gone.
    choices:
      - {text: Fend off with the other oar., to: {wrecked: 0.6, landing: 0.4}}
      - {text: Jump clear., to: adrift}

  # The lighthouse
  landing:
    text: >-
      You tie up at the landing and heave the oil ashore. The lighthouse tower rises above you.
      Steps lead to its iron door, and a rusty hoist dangles from the gallery.
    reward: 5
    choices:
      - {text: Knock at the iron door., to: kitchen}
      - {text: Ride up on the hoist., to: {lamp_room: 0.4, fall: 0.6}}
  kitchen:
    text: >-
      Aunt Maud sits at the foot of the tower stairs with her ankle in a bucket. "You took your
      time," she says fondly. "Ninety-nine steps to the lamp. Shall I tell you how it's done, or
      do you know everything already?"
    choices:
      - {text: Hear her out., to: advice}
      - {text: Make for the stairs., to: stairs}
      - {text: Put the kettle on first., to: kettle}
  advice:
    text: >-
      "Trim the wick before you light it, or the lamp will smoke," says Maud. "Then wind the
      clockwork, so that the lens turns. A beam that stands still could be anybody's window."
    choices:
      - {text: Make for the stairs., to: stairs}
  kettle:
    text: >-
      The kettle sings. Maud finds the ginger cake and the photograph album. Outside the tower,
      faint and far away, a ship's horn sounds.
    choices:
      - {text: Open the album., to: too_late}
      - {text: Run for the stairs., to: stairs}
  stairs:
    text: >-
      The iron stairs wind up the tower, slick with salt. Through a slit of window you see the
      first lanterns of the fleet, heading straight for the reef.
    choices:
      - {text: Climb with a hand on the rail., to: lamp_room}
      - {text: Take three steps at a time., to: {lamp_room: 0.6, tumble: 0.4}}
  tumble:
    text: >-
      You go down eleven iron stairs on your back, hugging the oil. "That's how I did my ankle,"
      Maud calls up the tower.
    reward: -3
    choices:
      - {text: Start climbing again., to: stairs}
  lamp_room:
    text: >-
      The great lens fills the lamp room like a glass beehive. You pour in the oil. The wick is
      black and ragged. On the shelf lie brass scissors and a box of matches.
    choices:
      - {text: Trim the wick., to: trimmed}
      - {text: Strike a match at once., to: smoke}
  smoke:
    text: >-
      The ragged wick burns with a sullen orange flame, and soot begins to creep up the glass of
      the lens.
    reward: -2
    choices:
      - {text: Snuff it and trim the wick., to: trimmed}
      - {text: Call it good enough., to: dim_light}
  trimmed:
    text: >-
      The wick is clean and level. You open the matchbox. The matches have spent a long winter in
      the lamp room, and they feel damp.
    choices:
      - {text: Strike a match., to: {lit: 0.6, fizzle: 0.4}}
      - {text: Splash oil about to help it catch., to: blaze}
  fizzle:
    text: The match hisses, glows, and thinks better of it. The wick waits. So does the fleet.
    choices:
      - {text: Try another match., to: {lit: 0.6, fizzle: 0.4}}
      - {text: Splash oil about to help it catch., to: blaze}
  lit:
    text: >-
      The flame stands up white and steady, and the lens flings a beam ten miles out to sea.
      Beneath the lamp, the brass clockwork is still.
    reward: 3
    choices:
      - {text: Wind the clockwork., to: saved}
      - {text: Go out and admire the beam., to: fixed_light}

  # Endings
  saved:
    text: >-
      The lens begins to turn. One by one the lanterns of the fleet swing away from the reef and
      file into harbour, and you count all nineteen. "Adequate," says Maud, wiping her eyes.
      THE END
    reward: 20
  fixed_light:
    text: >-
      The skippers argue about the strange still light, and anchor until dawn to be safe. Everyone
      gets home, but the herring are past their best. THE END
    reward: 8
  dim_light:
    text: >-
      The sooty glow is just enough. Eighteen boats find the harbour, and the crew of the
      nineteenth wade ashore with a good deal to say. THE END
    reward: 4
  blaze:
    text: >-
      The whole lamp room goes up. It is the brightest the lighthouse has ever been, and the fleet
      gets home safely. You and Maud watch from the skiff, not speaking. THE END
    reward: -4
  too_late:
    text: >-
      You have reached the pictures of Maud's wedding when the first boat meets the reef. Nobody
      drowns, but it is a long night of blankets and blame. THE END
    reward: -10
  fall:
    text: >-
      The hoist carries you nearly to the gallery. You spend the next six weeks in the bed beside
      Maud's, comparing ankles. THE END
    reward: -10
  no_oil:
    text: >-
      You reach the rock at midnight. "And the oil?" says Maud. You sit together in the dark
      tower and listen to the fleet finding the reef. THE END
    reward: -8
  wrecked:
    text: >-
      The boat goes to pieces on the rocks. You cling to a buoy until morning, in a slick of your
      own lamp oil. THE END
    reward: -15
  adrift:
    text: >-
      The tide carries you out to sea, where a herring boat hauls you aboard in its net. "Why is
      the light out?" the skipper asks. THE END
    reward: -10
  lost:
    text: >-
      A shepherd finds you on the moor at dawn, caked in peat and talking to a stone. THE END
    reward: -10
  apprentice:
    text: >-
      Tea becomes supper. By spring you have six hives of your own and are very happy, although
      nobody in the village will sell you fish. THE END
    reward: 1
  gaol:
    text: >-
      The constable's cell has a fine view of the harbour, so you miss nothing of the night's
      shipwrecks. THE END
    reward: -12
  explosion:
    text: >-
      The flash is seen from the mainland. When your hearing returns, it is to learn what you owe
      for the market. THE END
    reward: -15
  brawl:
    text: >-
      The three old men have been waiting forty years for someone to say it. You wake under a
      table at noon with a queen of hearts in your mouth. THE END
    reward: -8
  overslept:
    text: >-
      You sleep wonderfully. At breakfast the inn is full of wet fishermen, and all of them know
      whose relative you are. THE END
    reward: -8
  city:
    text: >-
      You are home by ten. A week later a second telegram arrives. It says WELL. THE END
    reward: -5
