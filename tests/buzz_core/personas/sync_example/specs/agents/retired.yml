id: retired
name: Retired
description: Is in no team
role: worker
