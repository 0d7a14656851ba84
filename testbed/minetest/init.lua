-- Equips the scripted tester, and tells it when the world is ready.

local kit = {
	"default:shovel_diamond", "default:pick_diamond", "default:axe_diamond", "default:torch 40",
	"default:brick 60", "default:wood 60", "default:apple 9", "default:glass 30",
}

-- A magenta square in the screen's top left corner on every menu: a truth for the mode that owes
-- nothing to the cursor. Each menu has its own origin and unit; these are for 640x360.
local function marker(right, bottom)
	return ("box[%f,%f;2,2;#FF00FFFF]"):format(right - 2, bottom - 2)
end

local function mark_menus(player)
	local theme = player:get_formspec_prepend()
	-- The prepend is a mod's only way into the pause menu.
	player:set_formspec_prepend(theme .. marker(-0.23, -1.73))
	local unmarked = sfinv.get_formspec
	function sfinv.get_formspec(...)
		local size, content = unmarked(...):match("^(size%b[])(.*)$")
		return size .. "no_prepend[]" .. theme .. marker(-7.9, -2.44) .. content
	end
	sfinv.set_player_inventory_formspec(player)
end

minetest.register_on_joinplayer(function(player)
	for _, item in ipairs(kit) do
		player:get_inventory():add_item("main", item)
	end
	if minetest.settings:get_bool("playtrace_marker") then
		minetest.after(0.5, mark_menus, player)
	end
	local around = vector.new(40, 10, 40)
	minetest.emerge_area(player:get_pos() - around, player:get_pos() + around, function(_, _, left)
		if left == 0 then
			minetest.after(3, minetest.safe_file_write, minetest.get_worldpath() .. "/ready", "")
		end
	end)
end)

-- The tester is blind, and would walk into its own holes.
minetest.register_on_dignode(function(position, node)
	if minetest.get_item_group(node.name, "wool") == 0 then
		minetest.after(3, minetest.set_node, vector.copy(position), node)
	end
end)

dofile(minetest.get_modpath("playtrace") .. "/errands.lua")
