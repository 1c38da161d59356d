fifo, plain: {jobs: 371a65827a, attempts: a53dd8fd54, waits: e8d7707dfb, causes: 2d2d81f5e4, supply: 20a59cb60a, accounts: 768b8f365c, metrics: 8fe7da53dc}
fifo, racks: {jobs: a9d5c2a11e, attempts: eb831d3be7, waits: a09baccadb, causes: e40ddd4d78, supply: 75351df623, accounts: 768b8f365c, metrics: 62d576a5db}
fifo, outages: {jobs: 9aa919b221, attempts: 5eef04dfd8, waits: 78bc54a7cd, causes: c96b1c595e, supply: 4df6499441, outages: 7be5b8f0ce, offline: 202fc3c055, accounts: 768b8f365c, metrics: 701c472315}
fifo, mixed: {jobs: 0df0ee185f, attempts: 5972ed39b3, waits: 9eb17ab8bb, causes: 2438b709d0, supply: ab5a9e85f5, gaming: a7205aaedf, guests: dbf2d3773d, accounts: 768b8f365c, metrics: e075dfc236}
easy, plain: {jobs: 000aaa1f01, attempts: c4e97565f3, waits: e531b30b8f, causes: 62a99b9abb, supply: d28032b265, accounts: 768b8f365c, metrics: 9edeb5b22b}
easy, racks: {jobs: 0d61261f33, attempts: 0448d0b7f6, waits: 19123fdd22, causes: 1447c7a759, supply: 30c57dc3c1, accounts: 768b8f365c, metrics: b485e91f69}
easy, outages: {jobs: f0ff313161, attempts: dadb414881, waits: 9e3fa21322, causes: eeb5919329, supply: 4f50f4ef1c, outages: de106b4f27, offline: f79a915d40, accounts: 768b8f365c, metrics: 7b1d3448e0}
easy, mixed: {jobs: 37d74eec90, attempts: 65ebe7dc63, waits: 213b925707, causes: d68584e5da, supply: df87f7abe1, gaming: eba8dbfa90, guests: dbf2d3773d, accounts: 768b8f365c, metrics: 53b82f6a8a}
partition, plain: {jobs: af7c9ddb64, attempts: 092e47b4d6, waits: b0e504f3f8, causes: 306e1503ff, supply: 3dd44af1e6, accounts: 768b8f365c, metrics: 016d841f15}
partition, racks: {jobs: 25b693cf24, attempts: 1a16d14f33, waits: e20ffaa3fb, causes: 9bebf044f2, supply: 54aa6ee035, accounts: 768b8f365c, metrics: 5ad8360c7a}
partition, outages: {jobs: 7699c26a99, attempts: 37a38edbb0, waits: 56f981b31d, causes: 3d3a2e7af3, supply: 8de7737d5e, outages: de106b4f27, offline: 5f1b2c251b, accounts: 768b8f365c, metrics: 337c69f171}
partition, mixed: {jobs: 22ccd19b8c, attempts: 2204157a7d, waits: 2226ec0c4e, causes: f4a2bf3819, supply: 27e74e6649, gaming: db9a73df95, guests: dbf2d3773d, accounts: 768b8f365c, metrics: a339252c87}
priority, plain: {jobs: 3496f8e702, attempts: c2e1364b96, waits: ee2c0a8b8b, causes: a5bae9a558, supply: 98d08ec6be, accounts: 768b8f365c, metrics: 75a07b7006}
priority, racks: {jobs: b39571da12, attempts: d6d76ab74a, waits: fb44616238, causes: c4293f3c4e, supply: 4938fce1c7, accounts: 768b8f365c, metrics: 977520068d}
priority, outages: {jobs: 2f21002b6e, attempts: 5544d9b79f, waits: 534db24d7d, causes: 187db9542a, supply: 60b4edcd92, outages: cfba18a166, offline: ece90d851b, accounts: 768b8f365c, metrics: 8ed46710a8}
priority, mixed: {jobs: d07fed3f40, attempts: 32648ce7db, waits: c0ccdffe9a, causes: 50f9cbf91e, supply: 09256d4586, gaming: a9ccf11a7c, guests: dbf2d3773d, accounts: 768b8f365c, metrics: dc4abcd2a1}
fair_share, plain: {jobs: ff9aa7375d, attempts: b39a1659ae, waits: cece31e271, causes: ae4092ae13, supply: 7054f257ff, accounts: 768b8f365c, metrics: 8edf648658}
fair_share, racks: {jobs: 8c47728bd2, attempts: c70f46da4b, waits: fe46471dac, causes: 540bf2fb3a, supply: 70153ffa6b, accounts: 768b8f365c, metrics: 8496713fb5}
fair_share, outages: {jobs: 431056a161, attempts: fc90b7c939, waits: db042f0315, causes: f1d74afa05, supply: 5086d993e6, outages: b0e06b4dd3, offline: 95106ddb1e, accounts: 768b8f365c, metrics: 9e1c680663}
fair_share, mixed: {jobs: 0d7497f91b, attempts: 866b09af57, waits: 79c6445655, causes: b32751f651, supply: 51024f30d0, gaming: e80aa1efb5, guests: 3cae97347f, accounts: 768b8f365c, metrics: 6c1955c0a2}
fair_share reserve, plain: {jobs: d18f55f250, attempts: 3d22fe7afb, waits: b1a7685e54, causes: 1ad7db019b, supply: dfb93bcde1, reservations: d499ef8e48, accounts: 768b8f365c, metrics: 4fbaaf2fb2}
fair_share reserve, racks: {jobs: 8c048a422e, attempts: e158f0becf, waits: 6eae28e9ba, causes: c18575200d, supply: 4d855c8769, reservations: b58f7c386c, accounts: 768b8f365c, metrics: 6a4f924798}
fair_share reserve, outages: {jobs: 684f587736, attempts: ebb98630a6, waits: d154640cf4, causes: 5320014cc2, supply: 04238f92a6, reservations: 58943e1cec, outages: 33430b42c3, offline: 3309e38b93, accounts: 768b8f365c,
  metrics: '9281494256'}
fair_share reserve, mixed: {jobs: '2994337529', attempts: 793ae0ada8, waits: 96d1bd61c2, causes: 119468d950, supply: 0111833a1c, reservations: 19a3bb697e, gaming: 8338f52a11, guests: 3cae97347f, accounts: 768b8f365c,
  metrics: fd33935447}
fair_tree, plain: {jobs: 5533e931c3, attempts: 99a5c8fba6, waits: cf60d07281, causes: a001d09221, supply: 652e5a8665, accounts: 768b8f365c, metrics: 8e14714b0d}
fair_tree, racks: {jobs: 5bd87dd871, attempts: e6da515967, waits: 038841f603, causes: 1882dfd9e7, supply: f6ed426aa2, accounts: 768b8f365c, metrics: 0fbca3f4fd}
fair_tree, outages: {jobs: 6960f0344a, attempts: 98007d1566, waits: 92488385fb, causes: b956576bd9, supply: 5c46cbbae0, outages: 783bb68c24, offline: 9641f80623, accounts: 768b8f365c, metrics: d67d2a2d18}
fair_tree, mixed: {jobs: 836386eaab, attempts: 554537ede0, waits: 3255aeade7, causes: 9f50ac7132, supply: 6f74eb6a50, gaming: 3c775594f8, guests: 7044edde8a, accounts: 768b8f365c, metrics: fe8373a238}
fair_tree qos, plain: {jobs: 5533e931c3, attempts: 81f01cfa08, waits: cf60d07281, causes: a001d09221, supply: ec4175bd0a, accounts: 768b8f365c, metrics: 8e14714b0d}
fair_tree qos, racks: {jobs: a8b1e34eea, attempts: 2759ff8cbf, waits: 51dc1a6f92, causes: 131d203fb5, supply: '3846032004', accounts: 768b8f365c, metrics: e601d7fb5f}
fair_tree qos, outages: {jobs: c84aa456a5, attempts: 1bd3626e8f, waits: 25f3c0401f, causes: e9908ecbab, supply: 530d7e716d, outages: 625cea6d8f, offline: 7758e6b93d, accounts: 768b8f365c, metrics: a7be9272dd}
fair_tree qos, mixed: {jobs: f3a7c51f4f, attempts: b608a0d4c2, waits: 6f450eb7f9, causes: 3f38964adc, supply: b72ed31b10, gaming: 0e967e935a, guests: 7044edde8a, accounts: 768b8f365c, metrics: 241a596dc3}
kueue, plain: {jobs: d65a8a9749, attempts: 5e3fe225cf, waits: 04ab177931, causes: 04ecbd434c, supply: 845afb357c, accounts: 768b8f365c, metrics: a3fff5c6fb}
kueue, racks: {jobs: 813c3e1703, attempts: 3d9c20c84b, waits: 7b7e53ca8a, causes: ddf91cbdd1, supply: f03bea2d71, accounts: 768b8f365c, metrics: b58d10aad6}
kueue, outages: {jobs: b4c12eeddc, attempts: b8d378e871, waits: cd1f888f32, causes: cd3c747313, supply: 4f94609f55, outages: de106b4f27, offline: 281b8a792d, accounts: 768b8f365c, metrics: cdf6ad1891}
kueue, mixed: {jobs: 0e7089456d, attempts: d7d7ee889c, waits: ec5bdceeb5, causes: b5e24ccc5f, supply: cedb2d9570, gaming: 8c9e221717, guests: dbf2d3773d, accounts: 768b8f365c, metrics: b1949a5c1c}
kueue fair, plain: {jobs: 79ccce5d77, attempts: 2ce249675d, waits: 8ee8609372, causes: a66dd5b8ce, supply: 84e46d46b1, accounts: 768b8f365c, metrics: 91b51bc43f}
kueue fair, racks: {jobs: 7bcaf36271, attempts: 3a0926f2ca, waits: 96945ec320, causes: d436ecaa07, supply: 96c32474b2, accounts: 768b8f365c, metrics: 4d17a7c547}
kueue fair, outages: {jobs: 71511a5f40, attempts: be00fb4775, waits: 87b961ec45, causes: 332648f497, supply: 83affafa0b, outages: de106b4f27, offline: 808f7a8da5, accounts: 768b8f365c, metrics: aec74e5037}
kueue fair, mixed: {jobs: 1e6aa66db6, attempts: 99e1cc429a, waits: 22f04be12c, causes: 0025fda733, supply: 296c4104a8, gaming: bf0b8c6741, guests: dbf2d3773d, accounts: 768b8f365c, metrics: 851af4f33d}
recorded, plain: {jobs: 13cfc3895c, attempts: 096b06ac03, accounts: 768b8f365c, metrics: 1fb14a8d44}
fifo, Venus: {jobs: e4ed6e3f71, attempts: 38a4b1ff8d, waits: ec0d6886c5, causes: 31ad37cfb2, supply: e6b9d5241b, accounts: b939c9fc94, metrics: 380341c90a}
easy, Venus: {jobs: 76b05c441d, attempts: 95b5f5d2e5, waits: 703c41e4be, causes: afbad0fb1d, supply: 70cec5a672, accounts: b939c9fc94, metrics: 46b71e4f01}
partition, Venus: {jobs: 2fa473630c, attempts: b484bca1fb, waits: 3d9cb4f9aa, causes: ae563305d0, supply: 20891a6d99, accounts: b939c9fc94, metrics: 97b2395857}
priority, Venus: {jobs: 61b2ec95ce, attempts: 00db1d22a2, waits: 9dbea2044e, causes: e32020ed4e, supply: 64ab1acd67, accounts: b939c9fc94, metrics: d65ca44d7c}
fair_share, Venus: {jobs: 055267f857, attempts: 5cf1533ec3, waits: 4b2b45459b, causes: a72504ed1d, supply: 8ca94dbf22, accounts: b939c9fc94, metrics: d45a7a41da}
fair_tree, Venus: {jobs: d9270370ca, attempts: 675bdc292d, waits: 3c00b59b61, causes: 402d83e731, supply: f9553d04b2, accounts: b939c9fc94, metrics: fd218ca230}
kueue, Venus: {jobs: 8312b6b252, attempts: f1ab62340e, waits: 9dd2be5e09, causes: b19d84dea3, supply: b76b856e1a, accounts: b939c9fc94, metrics: 8fc0095a7d}
